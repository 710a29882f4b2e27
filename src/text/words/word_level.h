#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/words/fallbacks.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

// A word is one token, or else unknown.
class WordLevel {
 public:
  WordLevel(const Json& model, const Vocabulary& vocabulary)
      : vocabulary_(&vocabulary), unknown_(model["unk_token"], vocabulary) {}

  void encode(std::string_view word, std::vector<int32_t>& ids) const {
    const std::optional<int32_t> id = vocabulary_->find(word);
    ids.push_back(id ? *id : unknown_.id());
  }

 private:
  const Vocabulary* vocabulary_;
  UnknownToken unknown_;
};

}  // namespace trireme::tokenization
