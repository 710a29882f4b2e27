#include "text/added_tokens.h"

#include <algorithm>

#include "base/log.h"
#include "text/tokenizer_file.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace trireme {
namespace {

bool stands_alone(std::string_view text, size_t begin, size_t end) {
  return (begin == 0 || !unicode::is_word_character(utf8::character_before(text, begin).code)) &&
         (end == text.size() || !unicode::is_word_character(utf8::character_at(text, end).code));
}

size_t skip_whitespace_back(std::string_view text, size_t at, size_t limit) {
  while (at > limit && unicode::is_whitespace(utf8::character_before(text, at).code)) {
    at -= utf8::character_before(text, at).size;
  }
  return at;
}

size_t skip_whitespace(std::string_view text, size_t at) {
  while (at < text.size() && unicode::is_whitespace(utf8::character_at(text, at).code)) {
    at += utf8::character_at(text, at).size;
  }
  return at;
}

}  // namespace

void TokenMatcher::add(std::string_view text, const Token& token) {
  if (text.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(text[0]));
  size_t node = 0;
  for (const char byte : text) {
    if (trie_[node].bytes.find(byte) == std::string::npos) {
      trie_[node].bytes += byte;
      trie_[node].children.push_back(trie_.size());
      trie_.emplace_back();
    }
    node = trie_[node].children[trie_[node].bytes.find(byte)];
  }
  if (!trie_[node].token) trie_[node].token = token;  // two tokens may normalise to one text
}

TokenMatcher::Found TokenMatcher::longest_prefix(std::string_view text) const {
  Found found;
  const Node* node = trie_.data();
  for (size_t at = 0; at < text.size(); ++at) {
    const auto edge = std::ranges::find(node->bytes, text[at]);
    if (edge == node->bytes.end()) break;
    node = &trie_[node->children[edge - node->bytes.begin()]];
    if (node->token) found = {&*node->token, at + 1};
  }
  return found;
}

// As in `tokenizers`, the search goes on from the end of each match: a match that does not stand alone hides any
// within it, and whitespace that one token swallowed can still match as another.
void TokenMatcher::split(std::string_view text, std::vector<Piece>& pieces) const {
  pieces.clear();
  size_t done = 0;
  for (size_t at = first_bytes_.any() ? 0 : text.size(); at < text.size();) {
    const Found found = first_bytes_[static_cast<unsigned char>(text[at])] ? longest_prefix(text.substr(at)) : Found{};
    size_t begin = at;
    at += std::max<size_t>(found.size, 1);
    if (found.token == nullptr || (found.token->single_word && !stands_alone(text, begin, at))) continue;

    if (found.token->lstrip) begin = std::max(done, skip_whitespace_back(text, begin, done));
    const size_t end = found.token->rstrip ? skip_whitespace(text, std::max(at, done)) : at;
    if (begin < end) pieces.push_back({text.substr(done, std::max(begin, done) - done), found.token->id});
    done = end;
  }
  pieces.push_back({text.substr(done), std::nullopt});
}

AddedTokens::AddedTokens(const Json& list, std::span<const std::string> further, const Vocabulary& vocabulary,
                         const Normalizer& normalizer) {
  Normalizer::Workspace workspace;
  int32_t next_id = vocabulary.count();
  for (const Json& entry : list ? list.items() : std::vector<Json>()) {
    const std::string content = entry["content"].string();
    if (content.empty()) continue;
    const int32_t id = find(content).value_or(vocabulary.find(content).value_or(next_id));
    if (id != read_token_id(entry["id"])) {
      log::warning("{}: {} gets id {} rather than {}, as it does in `tokenizers`", entry.place(),
                   entry["content"].shown(), id, entry["id"].integer());
    }
    if (id == next_id) ++next_id;
    size_ = std::max(size_, id + 1);
    ids_[content] = id;

    const bool normalized = entry["normalized"].boolean();
    texts_[id] = normalized ? normalizer.normalize(content, workspace) : content;
    (normalized ? in_normalized_text_ : in_raw_text_)
        .add(texts_[id], {id, entry["single_word"].boolean(), entry["lstrip"].boolean(), entry["rstrip"].boolean()});
  }
  for (const std::string& content : further) {
    if (content.empty() || find(content)) continue;
    const int32_t id = vocabulary.find(content).value_or(next_id);
    if (id == next_id) ++next_id;
    size_ = std::max(size_, id + 1);
    ids_[content] = id;
    texts_[id] = normalizer.normalize(content, workspace);
    in_normalized_text_.add(texts_[id], {.id = id});
  }
}

std::optional<int32_t> AddedTokens::find(std::string_view content) const {
  const auto found = ids_.find(content);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

std::optional<std::string_view> AddedTokens::text_of(int32_t id) const {
  const auto found = texts_.find(id);
  if (found == texts_.end()) return std::nullopt;
  return found->second;
}

}  // namespace trireme
