#include "generate/reply_cutter.h"

#include <algorithm>

namespace trireme {

std::string ReplyCutter::push(std::string_view piece) {
  if (has_ended_) return "";
  held_ += piece;
  for (size_t at = 0; at < held_.size(); ++at) {
    const std::string_view rest = std::string_view(held_).substr(at);
    has_ended_ = std::ranges::any_of(endings_, [&](const std::string& ending) { return rest.starts_with(ending); });
    if (has_ended_ ||
        std::ranges::any_of(endings_, [&](const std::string& ending) { return ending.starts_with(rest); })) {
      return release(at);
    }
  }
  return release(held_.size());
}

std::string ReplyCutter::finish() { return has_ended_ ? "" : release(held_.size()); }

// Of the first `size` bytes, all but the spaces at their end.
std::string ReplyCutter::release(size_t size) {
  std::string text = held_.substr(0, std::string_view(held_).substr(0, size).find_last_not_of(' ') + 1);
  held_.erase(0, text.size());
  if (!has_begun_) text.erase(0, text.find_first_not_of(' '));
  has_begun_ = has_begun_ || !text.empty();
  return text;
}

}  // namespace trireme
