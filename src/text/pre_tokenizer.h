#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/pattern.h"

namespace trireme {

// Pieces of text that no token may span, stored end to end. None is empty.
struct Words {
  std::string text;
  std::vector<size_t> ends;

  size_t size() const { return ends.size(); }
  std::string_view operator[](size_t index) const {
    const size_t begin = index == 0 ? 0 : ends[index - 1];
    return {text.data() + begin, ends[index] - begin};
  }

  // Ends the last word at byte `end` of `text`, unless that would leave it empty.
  void cut_at(size_t end) {
    if (end > (ends.empty() ? 0 : ends.back())) ends.push_back(end);
  }
  void cut() { cut_at(text.size()); }

  void clear() {
    text.clear();
    ends.clear();
  }
};

// Cuts normalised text into words, and spells them as the vocabulary does.
class PreTokenizer {
 public:
  // Each step reads all of `words` and writes all of `next`, so buffers are reused and no word is allocated.
  struct Workspace {
    Words words;
    Words next;
    std::vector<Match> matches;
    bool starts_text = false;
  };
  using Step = std::function<void(Workspace&)>;

  explicit PreTokenizer(const Json& json);

  // `starts_text`: nothing, not even an added token, came before `text`. The result lives in the workspace.
  const Words& split(std::string_view text, bool starts_text, Workspace& workspace) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace trireme
