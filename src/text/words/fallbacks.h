#pragma once

// What a model gives for text that has no token.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

// The tokens <0x00> to <0xFF>, if the model's settings turn them on.
class ByteFallback {
 public:
  ByteFallback(const Json& model, const Vocabulary& vocabulary);

  // Appends a token for each byte, or returns false and appends none.
  bool spell(std::string_view text, std::vector<int32_t>& ids) const;

  bool has_every_byte() const { return has_every_byte_; }
  int32_t id_of(char byte) const { return ids_[static_cast<unsigned char>(byte)]; }  // -1 if there is none

 private:
  std::array<int32_t, 256> ids_;
  bool has_every_byte_ = true;
};

// It is not checked until it is needed, because sound byte-level files name one that they neither have nor need.
class UnknownToken {
 public:
  UnknownToken(Json name, const Vocabulary& vocabulary);

  bool is_named() const { return static_cast<bool>(name_); }
  int32_t id() const;

 private:
  Json name_;
  std::optional<int32_t> id_;
};

}  // namespace trireme::tokenization
