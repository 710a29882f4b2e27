#include "data/encoding/framing.h"

#include "data/encoding/token_ids.h"

namespace trireme {

Framing::Framing(const Tokenising& options, const EncodingSettings& settings) : options_(options), settings_(settings) {
  if (options.bos && !options.bos->empty()) bos_ = {id_of_token(settings.tokenizer(), *options.bos, "data.bos")};
  if (options.eos && !options.eos->empty()) eos_ = id_of_token(settings.tokenizer(), *options.eos, "data.eos");
}

std::vector<int32_t> Framing::ids_of(std::string_view text) const {
  return ids_of_text(settings_.tokenizer(), text, options_);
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

}  // namespace trireme
