#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat_template.h"

namespace trireme {

// A rendered conversation.
struct Rendering {
  explicit Rendering(const jinja::Value& output);

  // What the template wrote between one stretch and the next; `index` may be one past the last.
  std::string_view gap_before(size_t index) const;

  std::string_view text;
  std::vector<jinja::Stretch> stretches;  // the text that came from the messages
};

// What a template puts around an assistant's words, learnt from a small conversation.
struct TurnFrame {
  // `stop_ids` are the tokens at which the model is known to stop.
  TurnFrame(const ChatTemplate& chat_template, const Tokenizer& tokenizer, std::span<const int32_t> stop_ids);

  // Where in `text` the first thing that can end a turn lies.
  std::optional<TextSpan> find_end(std::string_view text) const;

  // For a template that ignores add_generation_prompt, the header that it would have had to write.
  std::string missing_prompt;
  bool is_known = false;                // false if the template refused the small conversation
  std::vector<std::string> usual_ends;  // of a plain answer; none if the template writes none
  std::vector<std::string> all_ends;    // with the texts of the stop tokens
};

}  // namespace trireme
