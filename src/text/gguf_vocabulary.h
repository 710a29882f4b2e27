#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer_source.h"

namespace trireme {

// A tokenizer in llama.cpp's terms. That has a few fixed ways to cut a text, and a file can only name one.
struct GgufVocabulary {
  enum TokenType : int32_t { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6 };

  // It gets `size` tokens, as the model has. A tokenizer that llama.cpp would not reproduce is an InputError.
  GgufVocabulary(const TokenizerSource& source, int64_t size);

  std::string model;  // "gpt2" for byte-level BPE; "llama" or "gemma4" for SentencePiece's
  std::string pre;
  std::vector<std::string> tokens;
  std::vector<int32_t> types;
  std::vector<float> scores;  // "llama" has these, and the others merges
  std::vector<std::string> merges;
  std::optional<int32_t> bos;
  std::optional<int32_t> eos;
  std::optional<int32_t> unknown;
  std::optional<int32_t> pad;
  bool adds_bos = false;
  bool adds_eos = false;
  bool adds_space_prefix = false;
  // Its special tokens swallow the space after them, which llama.cpp does for a model with "phi3" in its name.
  bool strips_as_phi3 = false;
};

}  // namespace trireme
