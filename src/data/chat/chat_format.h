#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/chat/chat_row.h"
#include "data/read_options.h"
#include "text/chat_source.h"
#include "text/tokenizer.h"

namespace trireme {

struct ChatSample {
  std::vector<int32_t> ids;                 // as Transformers' apply_chat_template gives them: nothing is added
  std::vector<int32_t> labels;              // kNoTarget outside the assistant's turns and their end tokens
  uint32_t traits = 0;                      // of ChatTrait
  bool has_empty_turn = false;              // among pairs, a prompt or a response with no text
  std::vector<std::string> unread;          // keys of its messages
  std::vector<std::string> template_drops;  // see find_template_drops
};

// A chat template with its tokenizer. Const methods may be called from several threads at once.
class ChatFormat {
 public:
  // The tokenizer must outlive it. `stop_ids` are the EOS ids that the model's configs list. A template that does not
  // parse is an InputError.
  ChatFormat(const ChatSource& source, const Tokenizer& tokenizer, std::span<const int32_t> stop_ids, ChatDate date);
  ChatFormat(ChatFormat&&) noexcept;
  ~ChatFormat();

  // Throws BadRow.
  ChatSample encode(const ChatRow& row, const ReadOptions& options = {}) const;
  // The ids after which the assistant answers. Throws BadRow.
  std::vector<int32_t> encode_prompt(const ChatRow& row) const;

  // What ends an assistant's turn, as text; and the ids of those endings that are one token.
  std::span<const std::string> end_texts() const;
  std::vector<int32_t> end_ids() const;
  // Whether the template is known to write nothing that ends a plain answer.
  bool leaves_turns_open() const;

 private:
  struct Parts;

  std::unique_ptr<const Parts> parts_;
};

}  // namespace trireme
