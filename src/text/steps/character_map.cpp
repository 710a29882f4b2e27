#include "text/steps/character_map.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "text/steps/unicode.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

// Far above any real rule. They keep time and memory in line with the text.
constexpr size_t kLongestKey = 128;
constexpr size_t kLongestReplacement = 256;

// `tokenizers` looks a grapheme up whole only if it has at most so many bytes.
constexpr size_t kLongestWholeGrapheme = 5;

// The fields of a unit.
uint32_t label_of(uint32_t unit) { return unit & 0x800000ffU; }
uint32_t offset_of(uint32_t unit) { return (unit >> 10) << ((unit & 0x200U) >> 6); }
bool ends_a_key(uint32_t unit) { return (unit & 0x100U) != 0; }
uint32_t value_of(uint32_t unit) { return unit & 0x7fffffffU; }

}  // namespace

CharacterMap::CharacterMap(std::string_view blob, Library library, std::string place)
    : library_(library), place_(std::move(place)) {
  uint32_t trie_size = 0;
  if (blob.size() < sizeof(trie_size)) fail();
  std::memcpy(&trie_size, blob.data(), sizeof(trie_size));
  blob.remove_prefix(sizeof(trie_size));
  if (trie_size == 0 || trie_size % sizeof(uint32_t) != 0 || trie_size > blob.size()) fail();
  units_.resize(trie_size / sizeof(uint32_t));
  std::memcpy(units_.data(), blob.data(), trie_size);
  replacements_ = blob.substr(trie_size);
  if (!utf8::is_valid(replacements_)) fail();
}

void CharacterMap::apply(Rewriter& text) const {
  const std::string_view input = text.input();
  for (size_t at = 0; at < input.size();) {
    if (library_ == Library::kTokenizers) {
      const size_t end = unicode::end_of_grapheme(input, at);
      apply_to_grapheme({at, end}, text);
      at = end;
    } else if (const Rule rule = rule_for(input.substr(at, kLongestKey + 1)); rule.size > 0) {
      text.replace({at, at + rule.size}, rule.replacement);
      at += rule.size;
    } else {
      at += utf8::character_at(input, at).size;
    }
  }
}

// As in `tokenizers`, a rule for the start of a short grapheme replaces all of it.
void CharacterMap::apply_to_grapheme(TextSpan grapheme, Rewriter& text) const {
  const auto replace = [&](TextSpan span) {
    const Rule rule = rule_for(span.of(text.input()));
    if (rule.size > 0) text.replace(span, rule.replacement);
    return rule.size > 0;
  };
  if (grapheme.end - grapheme.begin <= kLongestWholeGrapheme && replace(grapheme)) return;
  for (size_t at = grapheme.begin; at < grapheme.end;) {
    const size_t end = at + utf8::character_at(text.input(), at).size;
    replace({std::exchange(at, end), end});
  }
}

CharacterMap::Rule CharacterMap::rule_for(std::string_view text) const {
  Rule rule;
  uint32_t node = offset_of(units_[0]);
  for (size_t at = 0; at < text.size() && at < kLongestKey && text[at] != '\0'; ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    node ^= byte;
    if (node >= units_.size() || label_of(units_[node]) != byte) break;
    const uint32_t unit = units_[node];
    node ^= offset_of(unit);
    if (!ends_a_key(unit)) continue;
    if (node >= units_.size() || (at + 1 < text.size() && utf8::is_continuation(text[at + 1]))) fail();
    rule = {at + 1, replacement_at(value_of(units_[node]))};
    if (library_ == Library::kTokenizers) break;
  }
  return rule;
}

std::string_view CharacterMap::replacement_at(uint32_t offset) const {
  if (offset >= replacements_.size() || utf8::is_continuation(replacements_[offset])) fail();
  const std::string_view rest = std::string_view(replacements_).substr(offset, kLongestReplacement);
  if (rest.find('\0') == std::string_view::npos) fail();
  return rest.substr(0, rest.find('\0'));
}

void CharacterMap::fail() const {
  throw InputError(place_, "the normaliser's compiled table is broken", "download the file again");
}

}  // namespace trireme::tokenization
