#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/definition.h"

namespace trireme::tokenization {

// The model's tokens and their ids, one to one. Ids may have gaps.
class Vocabulary {
 public:
  explicit Vocabulary(const Definition& definition);

  std::optional<int32_t> find(std::string_view text) const;
  // Nothing for an id that no token has.
  std::optional<std::string_view> text_of(int32_t id) const;

  int32_t count() const { return count_; }
  int32_t size() const { return static_cast<int32_t>(entries_.size()); }  // largest id + 1

 private:
  static constexpr int32_t kNone = -1;

  struct Entry {
    uint32_t offset = 0;
    int32_t length = kNone;
  };

  std::string_view spelling(int32_t id) const;
  // The slot that holds `text`, or the free one where it belongs.
  size_t slot_of(std::string_view text) const;

  std::string spellings_;       // end to end: a string for each would take most of the time to load
  std::vector<Entry> entries_;  // by id
  std::vector<int32_t> slots_;  // ids by the hash of their text, with linear probing
  int32_t count_ = 0;
};

}  // namespace trireme::tokenization
