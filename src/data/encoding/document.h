#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/sample.h"

namespace trireme {

// A row's tokens, or those of a piece of it, before they are cut to the length of a sample.
struct Document {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;
  std::vector<std::vector<int32_t>> channels;
  Prediction prediction = Prediction::kNext;
  // What each sample that is cut from it starts and ends with, as BERT's [CLS] and [SEP]. They are the tokenizer's.
  std::span<const int32_t> opening;
  std::span<const int32_t> closing;
  bool has_answers = false;       // its targets need what comes before them, so it is not cut unless the job says so
  std::vector<size_t> borders;    // where each further sample starts, in a row that was packed beforehand
  std::vector<int32_t> rejected;  // a preference's second text
  size_t shared = 0;              // the ids of the prompt with which both texts start
  std::vector<int32_t> extra;     // see Sample

  std::vector<std::string> unread;          // fields of the row that were not used
  std::vector<std::string> template_drops;  // what the chat template left out of it
  int64_t unknown = 0;                      // tokens that stand for what the vocabulary lacks
  uint32_t traits = 0;                      // of ChatTrait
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

}  // namespace trireme
