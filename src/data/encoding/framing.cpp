#include "data/encoding/framing.h"

#include "base/error.h"
#include "data/encoding/token_ids.h"

namespace trireme {
namespace {

int32_t id_of_bos(const Tokenizer& tokenizer, const std::string& token) {
  if (token != "always") return id_of_token(tokenizer, token, "data.bos");
  if (const std::optional<int32_t> id = tokenizer.bos()) return *id;
  throw InputError("data.bos", "it is always, but the tokenizer has no bos_token", "set it to a token, or to none");
}

}  // namespace

Framing::Framing(const Tokenising& options, const EncodingSettings& settings) : options_(options), settings_(settings) {
  if (options.bos && !options.bos->empty()) bos_ = {id_of_bos(settings.tokenizer(), *options.bos)};
  if (options.eos && !options.eos->empty()) eos_ = id_of_token(settings.tokenizer(), *options.eos, "data.eos");
}

std::vector<int32_t> Framing::ids_of(std::string_view text) const {
  return ids_of_text(settings_.tokenizer(), text, options_);
}

std::vector<int32_t> Framing::ids_of_continuation(std::string_view text) const {
  std::call_once(probed_, [this] {
    const std::optional<std::vector<int32_t>> within = ids_after_a_lead("a");
    marks_starts_ = within && within != ids_of("a");
  });
  std::optional<std::vector<int32_t>> ids = marks_starts_ ? ids_after_a_lead(text) : std::nullopt;
  return ids ? std::move(*ids) : ids_of(text);
}

// Tokenizers have no call for the middle of a text. So it is tokenised after a character that no token joins it to,
// which is then taken off.
std::optional<std::vector<int32_t>> Framing::ids_after_a_lead(std::string_view text) const {
  for (const std::string lead : {"\n", "0", "."}) {
    try {
      const std::vector<int32_t> start = ids_of(lead);
      const std::vector<int32_t> ids = ids_of(lead + std::string(text));
      // An unknown token, which a config need not name, could stand for the lead and the first word together.
      const bool is_known = settings_.tokenizer().decode(start).ends_with(lead);
      if (is_known && starts_with(ids, start)) return std::vector(ids.begin() + std::ssize(start), ids.end());
    } catch (const BadRow&) {
      // The vocabulary may lack the lead. A fault in the text itself shows when that is tokenised alone.
    }
  }
  return std::nullopt;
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
