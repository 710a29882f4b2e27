#include "text/words/vocabulary.h"

#include <fmt/format.h>

#include <bit>

#include "base/error.h"
#include "base/wording.h"

namespace trireme::tokenization {

Vocabulary::Vocabulary(const Definition& definition) : slots_(std::bit_ceil(2 * definition.tokens.size()), kNone) {
  const auto fail = [&](const std::string& problem) {
    throw InputError(definition.place_of_token(count_), problem, kBrokenTokenizerRemedy);
  };
  for (const auto& [text, id] : definition.tokens) {
    if (const std::optional<std::string_view> other = text_of(id)) {
      fail(fmt::format("id {} already belongs to {}", id, json_string(shorten(*other))));
    }
    int32_t& slot = slots_[slot_of(text)];
    if (slot != kNone) fail(fmt::format("{} is listed twice, as ids {} and {}", json_string(shorten(text)), slot, id));
    slot = id;
    if (id >= size()) entries_.resize(id + 1);
    entries_[id] = {static_cast<uint32_t>(spellings_.size()), static_cast<int32_t>(text.size())};
    spellings_ += text;
    ++count_;
  }
}

std::optional<int32_t> Vocabulary::find(std::string_view text) const {
  const int32_t id = slots_[slot_of(text)];
  if (id == kNone) return std::nullopt;
  return id;
}

std::optional<std::string_view> Vocabulary::text_of(int32_t id) const {
  if (id < 0 || id >= size() || entries_[id].length == kNone) return std::nullopt;
  return spelling(id);
}

std::string_view Vocabulary::spelling(int32_t id) const {
  return {spellings_.data() + entries_[id].offset, static_cast<size_t>(entries_[id].length)};
}

size_t Vocabulary::slot_of(std::string_view text) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(text) & mask;
  while (slots_[slot] != kNone && spelling(slots_[slot]) != text) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace trireme::tokenization
