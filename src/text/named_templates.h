#pragma once

// The common chat formats, which a job may give by name. They write system, user and assistant turns, and no tools.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// The Jinja of `name`, if it is one of the names below.
std::optional<std::string> named_chat_template(std::string_view name);
std::vector<std::string> chat_template_names();

}  // namespace trireme
