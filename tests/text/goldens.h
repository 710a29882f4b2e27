#pragma once

// The files that tools/make_tokenizer_goldens.py writes.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "support/fixtures.h"
#include "text/tokenizer.h"

namespace trireme::test {

using Ids = std::vector<int32_t>;

inline nlohmann::json read_golden(const fs::path& name) {
  return nlohmann::json::parse(read_file(golden("tokenizers" / name)));
}

inline Tokenizer load_form(std::string_view form) { return Tokenizer::load(golden("tokenizers") / form); }

// A form's tokenizer.json after `changes`, which maps JSON pointers to new values.
inline std::string changed_form(std::string_view form, const nlohmann::json& changes) {
  nlohmann::json document = read_golden(fs::path(form) / "tokenizer.json");
  for (const auto& change : changes.items()) document[nlohmann::json::json_pointer(change.key())] = change.value();
  return document.dump();
}

inline Tokenizer load_text(std::string_view tokenizer_json) {
  const TempFolder folder;
  folder.write("tokenizer.json", tokenizer_json);
  return Tokenizer::load(folder.path());
}

inline Ids encoded(const Tokenizer& tokenizer, std::string_view text) {
  Ids ids;
  tokenizer.encode(text, ids);
  return ids;
}

inline Ids with_ends(const Tokenizer& tokenizer, std::string_view text) {
  Ids ids(tokenizer.prefix().begin(), tokenizer.prefix().end());
  tokenizer.encode(text, ids);
  ids.insert(ids.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
  return ids;
}

// Stands for ids or bytes that would take too much room to commit.
template <class Values>
uint32_t digest(const Values& values) {
  uint32_t result = 1;
  for (const auto value : values) result = result * 1'000'003 + std::make_unsigned_t<decltype(value)>(value);
  return result;
}

}  // namespace trireme::test
