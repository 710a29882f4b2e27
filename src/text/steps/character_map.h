#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/settings.h"
#include "text/steps/rewriter.h"

namespace trireme::tokenization {

// SentencePiece's compiled normaliser: a double-array trie from short texts to their replacements.
class CharacterMap {
 public:
  // A broken `blob` is an InputError at `place`, now or when the broken rule is met.
  CharacterMap(std::string_view blob, Library library, std::string place);

  void apply(Rewriter& text) const;

 private:
  struct Rule {
    size_t size = 0;  // of what it replaces; 0 if there is none
    std::string_view replacement;
  };

  // The longest rule for a start of `text` in SentencePiece, but the shortest in `tokenizers`.
  Rule rule_for(std::string_view text) const;
  std::string_view replacement_at(uint32_t offset) const;
  void apply_to_grapheme(TextSpan grapheme, Rewriter& text) const;
  [[noreturn]] void fail() const;

  std::vector<uint32_t> units_;
  std::string replacements_;  // each ends with a zero byte
  Library library_;
  std::string place_;
};

}  // namespace trireme::tokenization
