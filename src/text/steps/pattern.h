#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/steps/rewriter.h"

namespace trireme::tokenization {

// A literal or a regex to look for in valid UTF-8. It matches what it would in Hugging Face `tokenizers`.
class Pattern {
 public:
  static Pattern literal(std::string text);
  // `place` goes into errors about the regex, now and when it runs.
  static Pattern regex(std::string_view source, std::string place);
  // From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Json& json);

  // Sets `matches` to those in `text`, left to right. One may be empty, except where another has just ended.
  void find_all(std::string_view text, std::vector<TextSpan>& matches) const;

  // Replaces the matches within `span` of the input.
  void replace_all(TextSpan span, std::string_view replacement, Rewriter& text) const;

 private:
  class Regex;

  template <class Function>
  void for_each(std::string_view text, const Function& found) const;

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace trireme::tokenization
