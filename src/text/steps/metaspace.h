#pragma once

#include <string>

#include "base/json.h"
#include "text/settings.h"

namespace trireme::tokenization {

// SentencePiece's way of writing a space as a visible marker. The pre-tokenizer and the decoder share its settings.
struct Metaspace {
  // Which stretches between added tokens get a marker in front.
  enum class Prepend { kAlways, kFirst, kNever };

  explicit Metaspace(const Json& json)
      : marker(read_character(json["replacement"])), splits(json["split"].boolean_or(true)) {
    if (const Json scheme = json["prepend_scheme"]) {
      const std::string name = supported_name(scheme, "prepend scheme", {"always", "first", "never"});
      prepend = name == "always" ? Prepend::kAlways : (name == "first" ? Prepend::kFirst : Prepend::kNever);
    }
    if (!json["add_prefix_space"].boolean_or(true)) prepend = Prepend::kNever;  // the older spelling
  }

  std::string marker;
  bool splits;
  Prepend prepend = Prepend::kAlways;
};

}  // namespace trireme::tokenization
