#pragma once

#include <span>
#include <string>
#include <string_view>

namespace trireme {

// Cuts an assistant's reply out of the text that a model produces piece by piece. The spaces around it belong to the
// template, and so does an ending, which may come as several tokens.
class ReplyCutter {
 public:
  explicit ReplyCutter(std::span<const std::string> endings) : endings_(endings) {}

  // The text that is now sure to be part of the reply.
  std::string push(std::string_view piece);
  bool has_ended() const { return has_ended_; }
  // What was held back for an ending that never came.
  std::string finish();

 private:
  std::string release(size_t size);

  std::span<const std::string> endings_;
  std::string held_;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace trireme
