#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json.h"
#include "text/normalizer.h"
#include "text/vocabulary.h"

namespace trireme {

// Finds whole tokens in text, leftmost and then longest first.
class TokenMatcher {
 public:
  struct Token {
    int32_t id;
    bool single_word;  // it counts only with no word character on either side
    bool lstrip;       // it swallows the whitespace before it
    bool rstrip;       // ... and after it
  };

  // A stretch of ordinary text, which may be empty, and the token after it. Only the last piece has none.
  struct Piece {
    std::string_view text;
    std::optional<int32_t> id;
  };

  void add(std::string_view text, const Token& token);
  void split(std::string_view text, std::vector<Piece>& pieces) const;

 private:
  struct Node {
    std::string bytes;  // that lead to each of the children
    std::vector<size_t> children;
    std::optional<Token> token;
  };
  struct Found {
    const Token* token = nullptr;
    size_t size = 0;
  };

  Found longest_prefix(std::string_view text) const;

  std::vector<Node> trie_{1};
  std::bitset<256> first_bytes_;
};

// Tokens that are taken out of the text before the model sees it, such as <|endoftext|>.
class AddedTokens {
 public:
  // Ids are given as `tokenizers` gives them: the model's own if it has the token, else the next free one.
  AddedTokens(const Json& list, std::span<const std::string> further, const Vocabulary& vocabulary,
              const Normalizer& normalizer);

  const TokenMatcher& in_raw_text() const { return in_raw_text_; }
  const TokenMatcher& in_normalized_text() const { return in_normalized_text_; }

  std::optional<int32_t> find(std::string_view content) const;
  std::optional<std::string_view> text_of(int32_t id) const;
  int32_t size() const { return size_; }  // largest id + 1

 private:
  TokenMatcher in_raw_text_;
  TokenMatcher in_normalized_text_;
  std::map<std::string, int32_t, std::less<>> ids_;
  std::unordered_map<int32_t, std::string> texts_;
  int32_t size_ = 0;
};

}  // namespace trireme
