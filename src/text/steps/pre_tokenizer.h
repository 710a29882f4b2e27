#pragma once

#include <deque>
#include <functional>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/steps/rewriter.h"

namespace trireme::tokenization {

// Cuts normalised text into words, which no token may span.
class PreTokenizer {
 public:
  // Each step reads all of `words` and writes all of `next`, so buffers are reused and no word is copied.
  struct Workspace {
    // Where `span` of `text` was in the text that was split, if that was tracked.
    TextSpan origin_of(TextSpan span) const;

    bool tracks = false;
    bool starts_text = false;
    std::string_view text;        // as the steps have rewritten it
    std::vector<TextSpan> words;  // in order; none is empty
    std::vector<TextSpan> next;
    std::vector<TextSpan> matches;
    std::deque<Rewriter> rewriters;
    size_t rewriters_in_use = 0;
  };
  using Step = std::function<void(Workspace&)>;

  explicit PreTokenizer(const Json& json);

  // Leaves the result in the workspace. `starts_text`: nothing, not even an added token, came before `text`.
  void split(std::string_view text, bool starts_text, Workspace& workspace) const;

  // Whether the words have yet to be spelled in the byte-level alphabet. Most are found in a cache, and never are.
  bool leaves_bytes() const { return leaves_bytes_; }

 private:
  std::vector<Step> steps_;
  bool leaves_bytes_ = false;
};

}  // namespace trireme::tokenization
