#pragma once

#include <string>
#include <string_view>

namespace trireme {

// The end of a command's --help, or with an empty name of the program's.
std::string examples_for(std::string_view command);

}  // namespace trireme
