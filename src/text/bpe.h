#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/merge_cache.h"
#include "text/merges.h"
#include "text/tokenizer_file.h"
#include "text/vocabulary.h"

namespace trireme {

// Byte-pair encoding: spells a word as one symbol per character, then merges neighbours.
class Bpe {
 public:
  // For one thread and one model.
  struct Workspace {
    std::vector<int32_t> symbols;
    Merges::Workspace merges;
    MergeCache cache;
  };

  explicit Bpe(const TokenizerFile& file);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  // Appends the ids of `word`, which is valid UTF-8 and may be a whole document.
  void encode(std::string_view word, Workspace& workspace, std::vector<int32_t>& ids) const;

 private:
  static constexpr int32_t kNone = -1;

  void spell(std::string_view word, std::vector<int32_t>& symbols) const;
  bool spell_as_bytes(std::string_view character, std::vector<int32_t>& symbols) const;
  int32_t unknown_id() const;
  void merge(std::span<const int32_t> run, Workspace& workspace, std::vector<int32_t>& ids) const;

  Json settings_;
  Vocabulary vocabulary_;
  Merges merges_;
  std::vector<int32_t> character_ids_;  // by code point
  std::array<int32_t, 256> byte_ids_;   // of <0x00> to <0xFF>; all kNone without byte fallback
  Json unknown_token_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
};

}  // namespace trireme
