#include "data/framing.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {

Framing::Framing(const Tokenising& options, const EncodingSettings& settings) : options_(options), settings_(settings) {
  if (options.bos && !options.bos->empty()) bos_ = {id_of_token(settings.tokenizer(), *options.bos, "data.bos")};
  if (options.eos && !options.eos->empty()) eos_ = id_of_token(settings.tokenizer(), *options.eos, "data.eos");
}

std::vector<int32_t> Framing::ids_of(std::string_view text) const {
  const Tokenizer& tokenizer = settings_.tokenizer();
  std::vector<int32_t> ids;
  try {
    if (options_.special_as_text) {
      tokenizer.encode_literally(text, ids);
    } else {
      tokenizer.encode(text, ids);
    }
  } catch (const InputError& error) {
    throw BadRow{error.what(), error.remedy()};
  }
  return ids;
}

// Text that was rendered from a chat template already starts with BOS.
std::span<const int32_t> Framing::opening(std::span<const int32_t> ids) const {
  const std::span<const int32_t> start = options_.bos ? bos_ : settings_.tokenizer().prefix();
  return !options_.always_adds_special && starts_with(ids, start) ? start.first(0) : start;
}

std::span<const int32_t> Framing::after_text() const {
  return options_.always_adds_special ? settings_.tokenizer().suffix() : std::span<const int32_t>();
}

std::optional<int32_t> Framing::closing(std::span<const int32_t> ids) const {
  const std::optional<int32_t> end = eos();
  return !ids.empty() && ids.back() == end ? std::nullopt : end;
}

std::optional<int32_t> Framing::eos() const {
  if (options_.eos) return eos_;
  const Tokenizer& tokenizer = settings_.tokenizer();
  for (const std::optional<int32_t> id : {tokenizer.eos(), settings_.model_eos, tokenizer.sep()}) {
    if (id) return id;
  }
  throw BadRow{"there is no EOS token to end the sample with",
               "set eos_token in tokenizer_config.json, or data.eos to a token or to none"};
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
