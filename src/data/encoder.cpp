#include "data/encoder.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/framing.h"

namespace trireme {
namespace {

std::vector<int32_t> ids_of(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int32_t> ids;
  try {
    tokenizer.encode(text, ids);
  } catch (const InputError& error) {
    throw BadRow{error.what(), error.remedy()};
  }
  return ids;
}

}  // namespace

bool may_cut(const Tokenizer& tokenizer, std::string_view text, size_t at) {
  try {
    return starts_with(ids_of(tokenizer, text), ids_of(tokenizer, text.substr(0, at)));
  } catch (const BadRow&) {
    return true;  // the piece will be refused, with its line
  }
}

std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int32_t> ids = ids_of(tokenizer, text);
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

}  // namespace trireme
