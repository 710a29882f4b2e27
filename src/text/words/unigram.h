#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/words/fallbacks.h"
#include "text/words/trie.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

// Finds the tokens whose scores have the highest sum.
class Unigram {
 public:
  // The best way to reach a byte of the word.
  struct Path {
    double score = 0;
    int32_t last_id = 0;
    uint32_t last_size = 0;  // 0 while there is none
  };
  using Workspace = std::vector<Path>;

  Unigram(const Definition& definition, const Vocabulary& vocabulary);

  void encode(std::string_view word, Workspace& paths, std::vector<int32_t>& ids) const;

 private:
  static constexpr int32_t kUnknown = -1;

  void find_paths(std::string_view word, Workspace& paths) const;
  // Rounding decides between ways that tie, such as "00" "0" and "0" "00". SentencePiece adds in single precision.
  double rounded(double score) const { return library_ == Library::kSentencePiece ? static_cast<float>(score) : score; }
  int32_t unknown_id() const;

  Trie tokens_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  Json unknown_id_;
  ByteFallback bytes_;
  Library library_;
};

}  // namespace trireme::tokenization
