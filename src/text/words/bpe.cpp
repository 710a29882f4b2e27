#include "text/words/bpe.h"

#include <utility>

#include "text/text_span.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

Json supported_settings(const Json& model) {
  if (model["dropout"].number_or(0) != 0) {
    model["dropout"].fail("BPE dropout is not supported, as it makes ids random", "set it to null");
  }
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].string_or("").empty()) refuse_setting(model[key], model[key].shown() + " is not supported");
  }
  return model;
}

}  // namespace

Bpe::Bpe(const Definition& definition, const Vocabulary& vocabulary)
    : settings_(supported_settings(definition.settings["model"])),
      vocabulary_(&vocabulary),
      merges_(definition, vocabulary),
      bytes_(settings_, vocabulary),
      unknown_(settings_["unk_token"], vocabulary),
      fuses_unknown_(settings_["fuse_unk"].boolean_or(false)),
      prefers_whole_words_(settings_["ignore_merges"].boolean_or(false)) {
  for (int32_t id = 0; id < vocabulary_->size(); ++id) {
    const std::string_view text = vocabulary_->text_of(id).value_or("");
    if (text.empty()) continue;
    const utf8::Character character = utf8::character_at(text, 0);
    if (character.size < text.size()) continue;
    if (character.code >= character_ids_.size()) character_ids_.resize(character.code + 1, kNone);
    character_ids_[character.code] = id;
  }
}

void Bpe::encode(std::string_view word, IdCache& cache, Workspace& workspace, std::vector<int32_t>& ids) const {
  if (prefers_whole_words_) {
    if (const std::optional<int32_t> id = vocabulary_->find(word)) return ids.push_back(*id);
  }
  if (word.size() <= IdCache::kLongestWord) return merge(word, workspace, ids);
  find_runs(word, workspace.runs);
  cache.append(
      word, workspace.runs, ids, [&](std::string_view run) { merge(run, workspace, ids); }, [](TextSpan) {});
}

// Runs that no merge can connect are independent. Without a pre-tokenizer, this is what finds the words again, so that
// they can be cached.
void Bpe::find_runs(std::string_view word, std::vector<TextSpan>& runs) const {
  runs.clear();
  size_t begin = 0;
  int32_t before = kNone;
  for (size_t at = 0; at < word.size();) {
    const utf8::Character character = utf8::character_at(word, at);
    int32_t first = id_of(character.code);
    int32_t last = first;
    if (first == kNone && bytes_.has_every_byte()) {
      first = bytes_.id_of(word[at]);
      last = bytes_.id_of(word[at + character.size - 1]);
    }
    if (before != kNone && first != kNone && !merges_.may_join(before, first)) {
      runs.push_back({std::exchange(begin, at), at});
    }
    before = last;
    at += character.size;
  }
  runs.push_back({begin, word.size()});
}

// As in `tokenizers`, a character with no token is dropped if there is no unknown token either, and an unknown token
// is held back past any byte tokens that follow it.
void Bpe::spell(std::string_view word, std::vector<int32_t>& symbols) const {
  symbols.clear();
  bool owes_unknown = false;
  for (size_t at = 0; at < word.size();) {
    const utf8::Character character = utf8::character_at(word, at);
    const int32_t id = id_of(character.code);
    if (id != kNone) {
      if (owes_unknown) symbols.push_back(unknown_.id());
      owes_unknown = false;
      symbols.push_back(id);
    } else if (!bytes_.spell(word.substr(at, character.size), symbols) && unknown_.is_named()) {
      if (owes_unknown && !fuses_unknown_) symbols.push_back(unknown_.id());
      owes_unknown = true;
    }
    at += character.size;
  }
  if (owes_unknown) symbols.push_back(unknown_.id());
}

void Bpe::merge(std::string_view run, Workspace& workspace, std::vector<int32_t>& ids) const {
  spell(run, workspace.symbols);
  merges_.apply(workspace.symbols, workspace.merges, ids);
}

}  // namespace trireme::tokenization
