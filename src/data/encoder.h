#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "data/row.h"
#include "data/sample.h"
#include "text/tokenizer.h"

namespace trireme {

struct EncodingSettings {
  int64_t vocabulary = 0;  // rows of the model's embedding
  int64_t max_length = 0;
  // Called only for rows of text, from any thread, so that rows of ids need no tokenizer.
  std::function<const Tokenizer&()> tokenizer;
  std::optional<int32_t> model_eos;  // for a tokenizer that names none
};

// The tokens with which a sample or a prompt starts: `text`, after one BOS if the tokenizer adds one.
std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text);

// Throws BadRow for a token that the model's embedding has no row for.
void check_ids(std::span<const int32_t> ids, const Tokenizer& tokenizer, int64_t vocabulary);

// Tokenises the row, marks its targets and adds it to `samples`. Throws BadRow.
void add_sample(const Row& row, const EncodingSettings& settings, SampleSet& samples);

}  // namespace trireme
