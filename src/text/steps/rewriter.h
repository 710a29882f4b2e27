#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/text_span.h"

namespace trireme::tokenization {

// Edits a text from left to right, and can tell afterwards where each part of the result came from.
class Rewriter {
 public:
  // Edits are remembered only if it `tracks`.
  void start(std::string_view input, bool tracks);
  std::string_view input() const { return input_; }

  // `span` lies after those replaced so far.
  void replace(TextSpan span, std::string_view with);
  // Where byte `at` of the input, which is after those too, will be in the result.
  size_t position_of(size_t at) const { return output_.size() + (at - done_); }

  // Views the input if nothing was replaced, and else this object.
  std::string_view finish();

  // The part of the input that became `span` of the result. Part of a replacement comes from all that it replaced.
  TextSpan origin_of(TextSpan span) const;

 private:
  struct Edit {
    TextSpan from;
    TextSpan to;
  };

  std::string_view input_;
  std::string output_;
  size_t done_ = 0;  // of the input
  bool tracks_ = false;
  std::vector<Edit> edits_;
};

}  // namespace trireme::tokenization
