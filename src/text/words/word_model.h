#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/text_span.h"
#include "text/words/bpe.h"
#include "text/words/id_cache.h"
#include "text/words/unigram.h"
#include "text/words/word_level.h"
#include "text/words/word_piece.h"

namespace trireme::tokenization {

// Turns a word into ids, by the algorithm that the definition names.
class WordModel {
 public:
  // For one thread and one model.
  struct Caches {
    IdCache words;
    IdCache parts_of_words;
  };
  struct Workspace {
    std::string spelled;
    Bpe::Workspace bpe;
    Unigram::Workspace unigram;
  };

  // `spells_bytes`: words have yet to be put in the byte-level alphabet. The vocabulary must outlive it.
  WordModel(const Definition& definition, const Vocabulary& vocabulary, bool spells_bytes);

  // Appends the ids of `words`, none of which is empty, and calls `done(word)` after each.
  template <class Function>
  void encode(std::string_view text, std::span<const TextSpan> words, Caches& caches, Workspace& workspace,
              std::vector<int32_t>& ids, const Function& done) const {
    const auto anew = [&](std::string_view word) { encode_anew(word, caches.parts_of_words, workspace, ids); };
    caches.words.append(text, words, ids, anew, done);
  }

  // Appends the part of `word` that each of its `ids` stands for.
  void locate(std::string_view word, std::span<const int32_t> ids, Workspace& workspace,
              std::vector<TextSpan>& spans) const;

 private:
  using Algorithm = std::variant<Bpe, Unigram, WordLevel, WordPiece>;

  static Algorithm algorithm_of(const Definition& definition, const Vocabulary& vocabulary);
  std::string_view spelled(std::string_view word, Workspace& workspace) const;
  void encode_anew(std::string_view word, IdCache& cache, Workspace& workspace, std::vector<int32_t>& ids) const;
  size_t size_at_start(std::string_view rest, int32_t id, bool continues) const;

  const Vocabulary* vocabulary_;
  Algorithm algorithm_;
  ByteFallback bytes_;
  std::string continuation_prefix_;
  bool spells_bytes_;
};

}  // namespace trireme::tokenization
