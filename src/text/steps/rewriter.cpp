#include "text/steps/rewriter.h"

#include <algorithm>

namespace trireme::tokenization {

void Rewriter::start(std::string_view input, bool tracks) {
  input_ = input;
  output_.clear();
  done_ = 0;
  tracks_ = tracks;
  edits_.clear();
}

void Rewriter::replace(TextSpan span, std::string_view with) {
  output_ += TextSpan{done_, span.begin}.of(input_);
  if (tracks_) edits_.push_back({span, {output_.size(), output_.size() + with.size()}});
  output_ += with;
  done_ = span.end;
}

std::string_view Rewriter::finish() {
  if (done_ == 0 && output_.empty()) return input_;
  output_ += input_.substr(done_);
  done_ = input_.size();
  return output_;
}

TextSpan Rewriter::origin_of(TextSpan span) const {
  const auto start_of = [](const Edit& edit) { return edit.to.begin; };
  if (const auto next = std::ranges::upper_bound(edits_, span.begin, {}, start_of); next != edits_.begin()) {
    const Edit& edit = next[-1];
    span.begin = span.begin < edit.to.end ? edit.from.begin : edit.from.end + (span.begin - edit.to.end);
  }
  if (const auto next = std::ranges::lower_bound(edits_, span.end, {}, start_of); next != edits_.begin()) {
    const Edit& edit = next[-1];
    span.end = edit.from.end + (std::max(span.end, edit.to.end) - edit.to.end);
  }
  return {span.begin, std::max(span.begin, span.end)};
}

}  // namespace trireme::tokenization
