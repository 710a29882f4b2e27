#include "text/bpe.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/utf8.h"

namespace trireme {
namespace {

Json supported_settings(const Json& model) {
  if (!model) model.fail("missing; expected an object");
  if (model["type"]) supported_name(model["type"], "model", {"BPE"});  // the oldest files leave it out
  if (model["dropout"].number_or(0) != 0) {
    model["dropout"].fail("BPE dropout is not supported, as it makes ids random", "set it to null");
  }
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].string_or("").empty()) refuse_setting(model[key], model[key].shown() + " is not supported");
  }
  return model;
}

}  // namespace

Bpe::Bpe(const TokenizerFile& file)
    : settings_(supported_settings(file.settings()["model"])),
      vocabulary_(file),
      merges_(file, vocabulary_),
      unknown_token_(settings_["unk_token"]),
      fuses_unknown_(settings_["fuse_unk"].boolean_or(false)),
      prefers_whole_words_(settings_["ignore_merges"].boolean_or(false)) {
  for (int32_t id = 0; id < vocabulary_.size(); ++id) {
    const std::string_view text = vocabulary_.text_of(id).value_or("");
    if (text.empty()) continue;
    const utf8::Character character = utf8::character_at(text, 0);
    if (character.size < text.size()) continue;
    if (character.code >= character_ids_.size()) character_ids_.resize(character.code + 1, kNone);
    character_ids_[character.code] = id;
  }
  byte_ids_.fill(kNone);
  if (settings_["byte_fallback"].boolean_or(false)) {
    for (int byte = 0; byte < 256; ++byte) {
      byte_ids_[byte] = vocabulary_.find(fmt::format("<0x{:02X}>", byte)).value_or(kNone);
    }
  }
}

void Bpe::encode(std::string_view word, Workspace& workspace, std::vector<int32_t>& ids) const {
  if (prefers_whole_words_) {
    if (const std::optional<int32_t> id = vocabulary_.find(word)) return ids.push_back(*id);
  }
  spell(word, workspace.symbols);
  // Runs that no merge can connect are independent. Without a pre-tokenizer, this is what finds the words again, so
  // that they can be cached and a document takes linear time.
  const std::span<const int32_t> symbols = workspace.symbols;
  size_t begin = 0;
  for (size_t end = 1; end <= symbols.size(); ++end) {
    if (end < symbols.size() && merges_.may_join(symbols[end - 1], symbols[end])) continue;
    merge(symbols.subspan(begin, end - begin), workspace, ids);
    begin = end;
  }
}

// As in `tokenizers`, a character with no token is dropped if there is no unknown token either, and an unknown token
// is held back past any byte tokens that follow it.
void Bpe::spell(std::string_view word, std::vector<int32_t>& symbols) const {
  symbols.clear();
  bool owes_unknown = false;
  for (size_t at = 0; at < word.size();) {
    const utf8::Character character = utf8::character_at(word, at);
    const int32_t id = character.code < character_ids_.size() ? character_ids_[character.code] : kNone;
    if (id != kNone) {
      if (owes_unknown) symbols.push_back(unknown_id());
      owes_unknown = false;
      symbols.push_back(id);
    } else if (!spell_as_bytes(word.substr(at, character.size), symbols) && unknown_token_) {
      if (owes_unknown && !fuses_unknown_) symbols.push_back(unknown_id());
      owes_unknown = true;
    }
    at += character.size;
  }
  if (owes_unknown) symbols.push_back(unknown_id());
}

bool Bpe::spell_as_bytes(std::string_view character, std::vector<int32_t>& symbols) const {
  const auto id_of = [&](char byte) { return byte_ids_[static_cast<unsigned char>(byte)]; };
  if (std::ranges::find(character, kNone, id_of) != character.end()) return false;
  for (const char byte : character) symbols.push_back(id_of(byte));
  return true;
}

// Not checked on loading, because sound byte-level files name an unknown token that they neither have nor need.
int32_t Bpe::unknown_id() const {
  const std::optional<int32_t> id = vocabulary_.find(unknown_token_.string());
  if (!id) unknown_token_.fail(fmt::format("the text needs {}, which is not in model.vocab", unknown_token_.shown()));
  return *id;
}

void Bpe::merge(std::span<const int32_t> run, Workspace& workspace, std::vector<int32_t>& ids) const {
  if (run.size() == 1) return ids.push_back(run[0]);
  const std::span<const int32_t> cached = workspace.cache.find(run);
  if (!cached.empty()) {
    for (const int32_t id : cached) ids.push_back(id);
    return;
  }
  const size_t before = ids.size();
  merges_.apply(run, workspace.merges, ids);
  workspace.cache.store(run, std::span(ids).subspan(before));
}

}  // namespace trireme
