#include "data/encoder.h"

#include <fmt/format.h>

#include <algorithm>

namespace trireme {
namespace {

std::vector<int32_t> checked(const std::vector<int64_t>& values, std::string_view column, int64_t vocabulary) {
  std::vector<int32_t> narrow;
  narrow.reserve(values.size());
  for (const int64_t value : values) {
    if ((value < 0 || value >= vocabulary) && !(column == "labels" && value == kNoTarget)) {
      throw BadRow{fmt::format("{}[{}] is {}, but the model's ids run from 0 to {}", column, narrow.size(), value,
                               vocabulary - 1),
                   "tokenise with this model's tokenizer; in labels, -100 marks a token that is not a target"};
    }
    narrow.push_back(static_cast<int32_t>(value));
  }
  return narrow;
}

// Tokens from `first_target` on are targets. The first token never is: nothing comes before it.
std::vector<int32_t> labels_from(std::vector<int32_t> ids, size_t first_target) {
  std::fill_n(ids.begin(), std::max<size_t>(first_target, 1), kNoTarget);
  return ids;
}

void add_ids(const Row& row, const EncodingSettings& settings, SampleSet& samples) {
  if (row.ids.empty()) throw BadRow{"input_ids is empty", "remove the row"};
  const std::vector<int32_t> ids = checked(row.ids, "input_ids", settings.vocabulary);
  samples.add(ids, row.labels ? checked(*row.labels, "labels", settings.vocabulary) : labels_from(ids, 0),
              std::ssize(ids));
}

void add_text(const Row& row, const EncodingSettings& settings, SampleSet& samples) {
  const Tokenizer& tokenizer = settings.tokenizer();
  const auto eos = tokenizer.eos() ? tokenizer.eos() : settings.model_eos;
  if (!eos) throw BadRow{"there is no EOS token to end the sample with", "set eos_token in tokenizer_config.json"};

  const bool has_prompt = row.kind == Row::Kind::kPromptAndResponse;
  std::vector<int32_t> ids = encode_start(tokenizer, has_prompt ? row.prompt : row.text);
  const size_t first_target = has_prompt ? ids.size() : 0;
  if (has_prompt) tokenizer.encode(row.text, ids);
  ids.push_back(*eos);

  check_ids(ids, tokenizer, settings.vocabulary);
  samples.add(ids, labels_from(ids, first_target), std::ssize(ids));
}

}  // namespace

std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int32_t> ids;
  tokenizer.encode(text, ids);
  // Text rendered from a chat template already starts with BOS.
  const auto prefix = tokenizer.prefix();
  if (ids.size() < prefix.size() || !std::equal(prefix.begin(), prefix.end(), ids.begin())) {
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
  }
  return ids;
}

void check_ids(std::span<const int32_t> ids, const Tokenizer& tokenizer, int64_t vocabulary) {
  for (const int32_t id : ids) {
    if (id < vocabulary) continue;
    throw BadRow{fmt::format("the token '{}' has id {}, but the model's embedding has {} rows",
                             tokenizer.token_text(id), id, vocabulary),
                 "use the model's own tokenizer, or take that token out of the text"};
  }
}

void add_sample(const Row& row, const EncodingSettings& settings, SampleSet& samples) {
  return row.kind == Row::Kind::kIds ? add_ids(row, settings, samples) : add_text(row, settings, samples);
}

}  // namespace trireme
