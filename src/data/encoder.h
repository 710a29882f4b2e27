#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "data/row.h"
#include "data/sample.h"
#include "text/tokenizer.h"

namespace trireme {

class ChatFormat;

// What the model asks of its samples.
struct EncodingSettings {
  int64_t vocabulary = 0;  // rows of the model's embedding
  int64_t max_length = 0;
  // These two are called from any thread, and only for the rows that need them. The second gives null for none.
  std::function<const Tokenizer&()> tokenizer;
  std::function<const ChatFormat*()> chat_format;
  std::optional<int32_t> model_eos;  // for a tokenizer that names none
  bool masked_lm = false;
  std::vector<int32_t> special_ids;  // never masked; in rising order
  std::vector<ChannelSpec> channels;
};

// A row's tokens, or those of a piece of it, before they are cut to the length of a sample.
struct Document {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;
  std::vector<std::vector<int32_t>> channels;
  Prediction prediction = Prediction::kNext;
  // What each sample that is cut from it starts and ends with, as BERT's [CLS] and [SEP]. They are the tokenizer's.
  std::span<const int32_t> opening;
  std::span<const int32_t> closing;

  int64_t unknown = 0;  // tokens that stand for what the vocabulary lacks
  uint32_t traits = 0;  // of ChatTrait
  bool used_tokenizer = false;
  bool has_empty_part = false;        // a prompt, a response or the text has no tokens
  std::optional<int32_t> end_if_cut;  // takes the place of the last token that is kept
};

// Which part of its document a row is.
struct DocumentPart {
  bool first = true;
  bool last = true;
  size_t context = 0;  // bytes at the start of its text that belong to the piece before
};

// Whether the tokens of `text` start with those of its first `at` bytes, so that a piece may end there.
bool may_cut(const Tokenizer& tokenizer, std::string_view text, size_t at);

// The tokens with which a sample or a prompt starts: `text`, after one BOS if the tokenizer adds one.
std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text);

// Throws BadRow for a token that the model's embedding has no row for.
void check_ids(std::span<const int32_t> ids, const Tokenizer& tokenizer, int64_t vocabulary);

}  // namespace trireme
