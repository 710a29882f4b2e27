#pragma once

#include <optional>
#include <string_view>

namespace trireme::diagnose {

// How many seconds after the first text's time stamp is the second's, if both have one. They must be days apart at
// most.
std::optional<int> seconds_between(std::string_view first, std::string_view second);
bool has_time_stamp(std::string_view text);

}  // namespace trireme::diagnose
