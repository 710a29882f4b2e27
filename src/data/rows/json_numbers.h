#pragma once

// Rewritings of JSON text, for what a parser would refuse or forget of its numbers.

#include <string>
#include <string_view>

namespace trireme {

// NaN and Infinity, which Python writes, become null; a whole number beyond 64 bits becomes a string.
std::string with_standard_numbers(std::string_view json);

// Every number becomes a string, spelled as it was: 1.50 stays 1.50. NaN and Infinity become null.
std::string with_numbers_as_text(std::string_view json);

}  // namespace trireme
