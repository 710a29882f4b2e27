#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "text/chat_template.h"

namespace trireme {

// A rendered conversation, cut into parts that are tokenised each by itself.
class TextInParts {
 public:
  // Both must outlive it.
  TextInParts(std::string_view text, const Tokenizer& tokenizer) : text_(text), tokenizer_(tokenizer) {}

  void cut_at(size_t offset) { parts_.try_emplace(offset); }
  // Where the template writes token_break or token_seam. `request` is what the text was rendered from.
  void cut_at_marks(jinja::Sandbox& box, const ChatTemplate& chat_template, ChatRequest request);
  // Makes sure that no message's text gives a special token.
  void keep_messages_literal(jinja::Sandbox& box, const ChatTemplate& chat_template, const ChatRequest& request);

  // As Tokenizer::encode.
  void encode(std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const;

 private:
  struct Part {
    bool goes_on = false;  // it does not start a text, so it gets no mark of a word's start
    bool is_literal = false;
  };

  void encode_part(TextSpan span, Part part, std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const;

  std::string_view text_;
  const Tokenizer& tokenizer_;
  std::map<size_t, Part> parts_ = {{0, Part{false, false}}};  // by their starts
};

}  // namespace trireme
