#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"
#include "text/steps/normalizer.h"
#include "text/steps/pre_tokenizer.h"
#include "text/words/word_model.h"

namespace trireme::tokenization {

// From text to ids: added tokens, the normaliser, added tokens again, the pre-tokenizer, and the model.
// It is built from a Definition (forms/), and its parts are in steps/ and words/.
class Pipeline {
 public:
  // For one thread and one pipeline.
  struct Workspace {
    // They grow with the text.
    struct Buffers {
      std::vector<TokenMatcher::Piece> raw_pieces;
      std::vector<TokenMatcher::Piece> normalized_pieces;
      Normalizer::Workspace normalizer;
      PreTokenizer::Workspace pre_tokenizer;
      WordModel::Workspace model;
    } buffers;
    WordModel::Caches caches;
    bool finds_special = true;
  };

  // The vocabulary must outlive it.
  Pipeline(const Definition& definition, const Vocabulary& vocabulary, std::span<const AddedToken> added);

  // `text` is valid UTF-8. `spans` may be null.
  void encode(std::string_view text, Workspace& workspace, std::vector<int32_t>& ids,
              std::vector<TextSpan>* spans) const;

  const AddedTokens& added() const { return added_; }

 private:
  // Each gives spans within its own `text`.
  void encode_raw(std::string_view text, bool starts_text, Workspace& workspace, std::vector<int32_t>& ids,
                  std::vector<TextSpan>* spans) const;
  void encode_normalized(std::string_view text, bool starts_text, Workspace& workspace, std::vector<int32_t>& ids,
                         std::vector<TextSpan>* spans) const;

  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  WordModel model_;
  AddedTokens added_;
};

}  // namespace trireme::tokenization
