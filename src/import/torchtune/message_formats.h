#pragma once

// What torchtune's data sets and tokenizers do in Python, as Jinja: a row template makes messages, each of which says
// whether it is `masked`, and a chat template lays them out token for token.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme::import::torchtune {

enum class MessageFormat { kLlama3, kQwen2, kSentencePiece };

// What a prompt template puts around the messages of one role.
struct RoleTags {
  std::string role;
  std::string before;
  std::string after;
};

struct MessageStyle {
  MessageFormat format = MessageFormat::kLlama3;
  std::vector<RoleTags> tags;
  bool llama2_system = false;     // the system message goes inside each of the user's
  bool truncates = false;         // max_seq_len is set, which makes Qwen mask the last token of every row
  bool ends_with_answer = false;  // for DPO, which counts all that follows the prompt: a last, masked EOS is left out
  std::string eos;                // empty for the tokenizer's own
};

// Nothing for a class that is not torchtune's.
std::optional<std::vector<RoleTags>> tags_of_prompt_template(std::string_view dotted_name);

// The value of data.chat_template.
std::string chat_template_for(const MessageStyle& style);

// Which messages are learnt, beside the assistant's last.
struct TrainOn {
  bool user = false;
  bool system = false;  // a row's own; never one that the config gives
  bool only_last = false;
};

// Values of data.template.row. The first arguments name columns, and an empty `system` leaves a row's own in place.
std::string alpaca_row(std::string_view instruction, std::string_view input, std::string_view output, TrainOn targets);
std::string instruct_row(std::string_view input, std::string_view output, std::string_view system, TrainOn targets);
// With no `prompt`, the other two columns hold whole conversations.
std::string preference_row(std::string_view prompt, std::string_view chosen, std::string_view rejected,
                           std::string_view system);
std::string conversation_row(std::string_view column, bool is_sharegpt, std::string_view system, TrainOn targets);

}  // namespace trireme::import::torchtune
