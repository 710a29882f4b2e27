#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/special_tokens.h"
#include "text/steps/normalizer.h"
#include "text/words/trie.h"

namespace trireme::tokenization {

// Finds whole tokens in text, leftmost and then longest first.
class TokenMatcher {
 public:
  // A stretch of ordinary text, which may be empty, and the token after it. Only the last piece has none.
  struct Piece {
    TextSpan text;
    TextSpan token;
    std::optional<int32_t> id;
  };

  void add(std::string_view text, const AddedToken& token);
  void split(std::string_view text, bool finds_special, std::vector<Piece>& pieces) const;

 private:
  Trie trie_;  // of indices into `tokens_`
  std::vector<AddedToken> tokens_;
  std::array<bool, 256> is_first_byte_{};
};

// Tokens that are taken out of the text before the model sees it, such as <|endoftext|>.
class AddedTokens {
 public:
  AddedTokens(std::span<const AddedToken> tokens, const Normalizer& normalizer);

  const TokenMatcher& in_raw_text() const { return in_raw_text_; }
  const TokenMatcher& in_normalized_text() const { return in_normalized_text_; }

  std::optional<std::string_view> text_of(int32_t id) const;

 private:
  TokenMatcher in_raw_text_;
  TokenMatcher in_normalized_text_;
  std::unordered_map<int32_t, std::string> texts_;
};

}  // namespace trireme::tokenization
