#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trireme {

struct Match {
  size_t begin;
  size_t end;
};

// A literal or a regex to look for in valid UTF-8. It matches what it would in Hugging Face `tokenizers`.
class Pattern {
 public:
  static Pattern literal(std::string text);
  // `place` goes into errors about the regex, now and when it runs.
  static Pattern regex(std::string_view source, std::string place);
  // From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Json& json);

  // Sets `matches` to those in `text`, left to right. One may be empty, except where another has just ended.
  void find_all(std::string_view text, std::vector<Match>& matches) const;

  void append_replaced(std::string_view text, std::string_view replacement, std::string& replaced) const;

 private:
  class Regex;

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace trireme
