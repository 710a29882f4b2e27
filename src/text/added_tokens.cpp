#include "text/added_tokens.h"

#include <algorithm>

#include "text/steps/unicode.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

bool stands_alone(std::string_view text, size_t begin, size_t end) {
  return (begin == 0 || !unicode::is_word_character(utf8::character_before(text, begin).code)) &&
         (end == text.size() || !unicode::is_word_character(utf8::character_at(text, end).code));
}

}  // namespace

void TokenMatcher::add(std::string_view text, const AddedToken& token) {
  if (text.empty()) return;
  is_first_byte_[static_cast<unsigned char>(text[0])] = true;
  trie_.add(text, static_cast<int32_t>(tokens_.size()));
  tokens_.push_back(token);
}

// As in `tokenizers`, the search goes on from the end of each match: a match that does not stand alone hides any
// within it, and whitespace that one token swallowed can still match as another.
void TokenMatcher::split(std::string_view text, bool finds_special, std::vector<Piece>& pieces) const {
  pieces.clear();
  size_t done = 0;
  for (size_t at = tokens_.empty() ? text.size() : 0; at < text.size();) {
    if (!is_first_byte_[static_cast<unsigned char>(text[at])]) {
      ++at;
      continue;
    }
    const Trie::Prefix found = trie_.longest_prefix(text.substr(at));
    size_t begin = at;
    at += std::max<size_t>(found.size, 1);
    if (found.size == 0) continue;
    const AddedToken& token = tokens_[found.value];
    if (token.special && !finds_special) continue;
    if (token.single_word && !stands_alone(text, begin, at)) continue;

    if (token.lstrip) begin = std::max(done, unicode::skip_whitespace_back(text, begin, done));
    const size_t end = token.rstrip ? unicode::skip_whitespace(text, std::max(at, done)) : at;
    if (begin < end) pieces.push_back({{done, std::max(begin, done)}, {begin, end}, token.id});
    done = end;
  }
  pieces.push_back({.text = {done, text.size()}});
}

AddedTokens::AddedTokens(std::span<const AddedToken> tokens, const Normalizer& normalizer) {
  Normalizer::Workspace workspace;
  for (const AddedToken& token : tokens) {
    const std::string& text = texts_[token.id] =
        token.normalized ? normalizer.normalize(token.content, workspace) : token.content;
    (token.normalized ? in_normalized_text_ : in_raw_text_).add(text, token);
  }
}

std::optional<std::string_view> AddedTokens::text_of(int32_t id) const {
  const auto found = texts_.find(id);
  if (found == texts_.end()) return std::nullopt;
  return found->second;
}

}  // namespace trireme::tokenization
