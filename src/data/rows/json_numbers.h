#pragma once

// Work on JSON as text, for what a parser would refuse or forget of its numbers.

#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// NaN and Infinity, which Python writes, become null; a whole number beyond 64 bits becomes a string.
std::string with_standard_numbers(std::string_view json);

// NaN and Infinity become null, and all else stays.
std::string with_finite_numbers(std::string_view json);

// Every number becomes a string, spelled as it was: 1.50 stays 1.50. NaN and Infinity become null.
std::string with_numbers_as_text(std::string_view json);

struct JsonMember {
  std::string_view key;  // without its quotes
  std::string_view value;
};

// The members of the object that `json` starts with, as they are written. If it is cut short, those that are whole.
std::vector<JsonMember> members_of(std::string_view json);

}  // namespace trireme
