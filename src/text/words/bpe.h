#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/words/fallbacks.h"
#include "text/words/id_cache.h"
#include "text/words/merges.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

// Byte-pair encoding: spells a word as one symbol per character, then merges neighbours.
class Bpe {
 public:
  struct Workspace {
    std::vector<TextSpan> runs;
    std::vector<int32_t> symbols;
    Merges::Workspace merges;
  };

  Bpe(const Definition& definition, const Vocabulary& vocabulary);

  // Appends the ids of `word`, which is valid UTF-8 and may be a whole document. `cache` is for parts of it.
  void encode(std::string_view word, IdCache& cache, Workspace& workspace, std::vector<int32_t>& ids) const;

 private:
  static constexpr int32_t kNone = -1;

  int32_t id_of(char32_t code) const { return code < character_ids_.size() ? character_ids_[code] : kNone; }
  void find_runs(std::string_view word, std::vector<TextSpan>& runs) const;
  void spell(std::string_view word, std::vector<int32_t>& symbols) const;
  void merge(std::string_view run, Workspace& workspace, std::vector<int32_t>& ids) const;

  Json settings_;
  const Vocabulary* vocabulary_;
  Merges merges_;
  std::vector<int32_t> character_ids_;  // by code point
  ByteFallback bytes_;
  UnknownToken unknown_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
};

}  // namespace trireme::tokenization
