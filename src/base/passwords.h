#pragma once

#include <string>
#include <string_view>

namespace trireme {

// `text` with the password of each URL in it hidden: "https://bob:***@host/file".
std::string without_passwords(std::string_view text);

}  // namespace trireme
