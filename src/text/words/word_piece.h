#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/words/fallbacks.h"
#include "text/words/trie.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

// Takes the longest token that fits, again and again. If at some point none does, the whole word is unknown.
class WordPiece {
 public:
  WordPiece(const Json& model, const Vocabulary& vocabulary);

  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  Trie starts_;
  Trie continuations_;  // without their "##"
  int64_t most_characters_;
  UnknownToken unknown_;
};

}  // namespace trireme::tokenization
