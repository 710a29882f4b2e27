#pragma once

#include <string>

namespace trireme {

// The version on the first line, and then each back end, or why it is missing.
std::string version_text();

}  // namespace trireme
