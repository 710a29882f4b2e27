#include "text/words/fallbacks.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace trireme::tokenization {

ByteFallback::ByteFallback(const Json& model, const Vocabulary& vocabulary) {
  const bool is_on = model["byte_fallback"].boolean_or(false);
  for (size_t byte = 0; byte < ids_.size(); ++byte) {
    ids_[byte] = is_on ? vocabulary.find(fmt::format("<0x{:02X}>", byte)).value_or(-1) : -1;
    has_every_byte_ = has_every_byte_ && ids_[byte] >= 0;
  }
}

bool ByteFallback::spell(std::string_view text, std::vector<int32_t>& ids) const {
  if (std::ranges::any_of(text, [&](char byte) { return id_of(byte) < 0; })) return false;
  for (const char byte : text) ids.push_back(id_of(byte));
  return true;
}

UnknownToken::UnknownToken(Json name, const Vocabulary& vocabulary)
    : name_(std::move(name)), id_(name_ ? vocabulary.find(name_.string()) : std::nullopt) {}

int32_t UnknownToken::id() const {
  if (!id_) {
    name_.fail(fmt::format("the text needs {}, which is not in model.vocab", name_.shown()),
               "name a token of the vocabulary there, or take out the text that has no token");
  }
  return *id_;
}

}  // namespace trireme::tokenization
