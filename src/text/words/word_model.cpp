#include "text/words/word_model.h"

#include <algorithm>

#include "text/steps/byte_alphabet.h"
#include "text/utf8.h"

namespace trireme::tokenization {

WordModel::WordModel(const Definition& definition, const Vocabulary& vocabulary, bool spells_bytes)
    : vocabulary_(&vocabulary),
      algorithm_(algorithm_of(definition, vocabulary)),
      bytes_(definition.settings["model"], vocabulary),
      continuation_prefix_(definition.settings["model"]["continuing_subword_prefix"].string_or("")),
      spells_bytes_(spells_bytes) {}

WordModel::Algorithm WordModel::algorithm_of(const Definition& definition, const Vocabulary& vocabulary) {
  if (definition.model_type == "BPE") return Bpe(definition, vocabulary);
  if (definition.model_type == "Unigram") return Unigram(definition, vocabulary);
  if (definition.model_type == "WordLevel") return WordLevel(definition.settings["model"], vocabulary);
  return WordPiece(definition.settings["model"], vocabulary);
}

std::string_view WordModel::spelled(std::string_view word, Workspace& workspace) const {
  if (!spells_bytes_) return word;
  workspace.spelled.clear();
  byte_alphabet::append_spelled(word, workspace.spelled);
  return workspace.spelled;
}

void WordModel::encode_anew(std::string_view word, IdCache& cache, Workspace& workspace,
                            std::vector<int32_t>& ids) const {
  word = spelled(word, workspace);
  if (const auto* bpe = std::get_if<Bpe>(&algorithm_)) return bpe->encode(word, cache, workspace.bpe, ids);
  if (const auto* unigram = std::get_if<Unigram>(&algorithm_)) return unigram->encode(word, workspace.unigram, ids);
  if (const auto* pieces = std::get_if<WordPiece>(&algorithm_)) return pieces->encode(word, ids);
  std::get<WordLevel>(algorithm_).encode(word, ids);
}

// How many bytes at the start of `rest` the token spells; 0 if it spells none, as the unknown token does.
size_t WordModel::size_at_start(std::string_view rest, int32_t id, bool continues) const {
  if (rest.empty()) return 0;
  std::string_view text = vocabulary_->text_of(id).value_or("");
  if (continues && text.starts_with(continuation_prefix_)) text.remove_prefix(continuation_prefix_.size());
  if (rest.starts_with(text)) return text.size();
  return bytes_.id_of(rest.front()) == id ? 1 : 0;
}

// Goes by the tokens' spellings, so that ids from a cache will do.
void WordModel::locate(std::string_view word, std::span<const int32_t> ids, Workspace& workspace,
                       std::vector<TextSpan>& spans) const {
  if (ids.size() == 1) return spans.push_back({0, word.size()});
  std::string_view rest = spelled(word, workspace);
  size_t at = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    size_t size = i + 1 == ids.size() ? rest.size() : size_at_start(rest, ids[i], i > 0);
    // An unknown token reaches as far as the next one's spelling, or for one character if that is unknown too.
    for (bool is_done = size > 0; !is_done && size < rest.size();) {
      for (++size; size < rest.size() && utf8::is_continuation(rest[size]);) ++size;
      is_done = ids[i + 1] == ids[i] || size_at_start(rest.substr(size), ids[i + 1], true) > 0;
    }
    const size_t end = at + (spells_bytes_ ? utf8::character_count(rest.substr(0, size)) : size);
    spans.push_back({at, end});
    at = end;
    rest.remove_prefix(size);
  }
}

}  // namespace trireme::tokenization
