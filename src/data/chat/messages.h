#pragma once

// Lists of messages as JSON text, before any template has seen them.

#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// Each message of a list, of one message, or of a text that holds either. Empty for anything else.
std::vector<std::string> split_messages(std::string_view json);
std::string join_messages(const std::vector<std::string>& messages);

std::string message_of(std::string_view role, std::string_view content);
bool is_assistants(std::string_view message);
// Empty unless it is plain text.
std::string content_of(std::string_view message);

}  // namespace trireme
