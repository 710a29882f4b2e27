#pragma once

// Numbers, names and users' text as they appear in messages.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace trireme {

std::string format_bytes(int64_t bytes);     // "2.25 GiB"
std::string format_count(int64_t count);     // "134,515,008"
std::string format_seconds(double seconds);  // "42s", "3m07s", "2h05m"

// "1 sample", "1,200 samples".
std::string count_of(int64_t count, std::string_view noun);

// "a, b and c", or with `last` = "or". Past `most` names: "a, b and 7 more".
std::string list_of(std::span<const std::string> names, std::string_view last = "and", size_t most = 12);

// At most `most` bytes of `text`, cut between characters and marked with "...".
std::string shorten(std::string_view text, size_t most = 60);

// `text` with control characters other than newline and tab written as \x1b, so that it cannot steer a terminal.
std::string printable(std::string_view text);

// The candidate that the fewest edits turn `name` into; nothing if there are no candidates.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> candidates);

}  // namespace trireme
