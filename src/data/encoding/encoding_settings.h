#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "data/files/array_spec.h"
#include "data/rows/row.h"
#include "text/tokenizer.h"

namespace trireme {

class ChatFormat;

// What the model asks of its samples.
struct EncodingSettings {
  int64_t vocabulary = 0;  // rows of the model's embedding
  int64_t max_length = 0;
  int64_t document_length = 0;  // a lower limit for rows that hold no answer; 0 for none
  // These three are called from any thread, and only for the rows that need them. The second gives null for none.
  std::function<const Tokenizer&()> tokenizer;
  std::function<const ChatFormat*()> chat_format;
  std::function<bool()> expects_chats;  // whether pairs go through the chat template, if the job leaves that open
  std::optional<int32_t> model_eos;     // for a tokenizer that names none
  bool masked_lm = false;
  std::vector<int32_t> special_ids;  // never masked; in rising order
  std::vector<ChannelSpec> channels;
  ChannelSpec class_column;       // a class that each row to imitate has, for an auxiliary head; with no name for none
  std::vector<ArraySpec> arrays;  // the ids first; empty for a model that takes any
  bool refuses_media = false;     // the model can see, so leaving out a row's image would teach it to answer blind

  RowUse use = RowUse::kImitation;
  // A classifier's targets are the tokens that it pools. The last is the last that is not `pad_id`.
  enum class Pooled { kNone, kFirst, kLast, kAll } pooled = Pooled::kNone;
  int64_t pad_id = -1;
  ClassLabels labels;
  bool keeps_prompts = false;  // a row's first sample keeps its Prompt, as those of kPrompts always do
  bool thinks = true;          // if not, a chat's prompt is written for enable_thinking=false
  std::string system;          // these two are for the prompts of chats that have none of their own
  std::string tools;
  std::string id_column;  // of kTexts; empty for the usual ones. A sample keeps that cell as its Prompt's `row`

  bool has_prompts() const { return keeps_prompts || use == RowUse::kPrompts; }
  int64_t limit_for(bool is_document) const {
    return is_document && document_length > 0 ? document_length : max_length;
  }
};

}  // namespace trireme
