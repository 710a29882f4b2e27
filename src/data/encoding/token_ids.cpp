#include "data/encoding/token_ids.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {

std::vector<int32_t> ids_of_text(const Tokenizer& tokenizer, std::string_view text, const Tokenising& options) {
  std::vector<int32_t> ids;
  try {
    if (options.special_as_text) {
      tokenizer.encode_literally(text, ids);
    } else {
      tokenizer.encode(text, ids);
    }
  } catch (const InputError& error) {
    throw BadRow{error.what(), error.remedy()};
  }
  return ids;
}

bool may_cut(const Tokenizer& tokenizer, std::string_view text, size_t at, const Tokenising& options) {
  try {
    return starts_with(ids_of_text(tokenizer, text, options), ids_of_text(tokenizer, text.substr(0, at), options));
  } catch (const BadRow&) {
    return true;  // the piece will be refused, with its line
  }
}

std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int32_t> ids = ids_of_text(tokenizer, text);
  if (!starts_with(ids, tokenizer.prefix()))
    ids.insert(ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
  return ids;
}

void check_ids(std::span<const int32_t> ids, const Tokenizer& tokenizer, int64_t vocabulary) {
  for (const int32_t id : ids) {
    if (id < vocabulary) continue;
    throw BadRow{fmt::format("the token '{}' has id {}, but the model's embedding has {} rows",
                             tokenizer.token_text(id), id, vocabulary),
                 "use the model's own tokenizer, or list the token in model.added_tokens"};
  }
}

int32_t id_of_token(const Tokenizer& tokenizer, std::string_view text, std::string_view key) {
  if (const std::optional<int32_t> id = tokenizer.token_id(text)) return *id;
  throw InputError(key, fmt::format("'{}' is not a token of the tokenizer", printable(shorten(text))),
                   "spell it as the vocabulary does, or list it in model.added_tokens");
}

bool starts_with(std::span<const int32_t> ids, std::span<const int32_t> start) {
  return ids.size() >= start.size() && std::ranges::equal(ids.first(start.size()), start);
}

bool ends_with(std::span<const int32_t> ids, std::span<const int32_t> end) {
  return ids.size() >= end.size() && std::ranges::equal(ids.last(end.size()), end);
}

}  // namespace trireme
