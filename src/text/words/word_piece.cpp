#include "text/words/word_piece.h"

#include <string>
#include <utility>

#include "text/utf8.h"

namespace trireme::tokenization {

WordPiece::WordPiece(const Json& model, const Vocabulary& vocabulary)
    : most_characters_(model["max_input_chars_per_word"].integer_or(100)), unknown_(model["unk_token"], vocabulary) {
  const std::string prefix = model["continuing_subword_prefix"].string_or("##");
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view text = vocabulary.text_of(id).value_or("");
    starts_.add(text, id);
    if (text.starts_with(prefix)) continuations_.add(text.substr(prefix.size()), id);
  }
}

void WordPiece::encode(std::string_view word, std::vector<int32_t>& ids) const {
  if (std::cmp_greater(utf8::character_count(word), most_characters_)) return ids.push_back(unknown_.id());
  const size_t before = ids.size();
  for (const Trie* trie = &starts_; !word.empty(); trie = &continuations_) {
    const Trie::Prefix piece = trie->longest_prefix(word);
    if (piece.size == 0) {
      ids.resize(before);
      return ids.push_back(unknown_.id());
    }
    ids.push_back(piece.value);
    word.remove_prefix(piece.size);
  }
}

}  // namespace trireme::tokenization
