#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trireme::tokenization {

// The fields of SentencePiece's ModelProto that decide ids. Its library shows neither the type of a model nor its
// normaliser, and a tokenizer.json cannot be written without them.
struct SentencePieceProto {
  enum class ModelType { kUnigram = 1, kBpe, kWord, kCharacter };
  enum class PieceType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  struct Piece {
    std::string_view text;  // valid UTF-8, and not empty
    float score = 0;        // finite
    PieceType type = PieceType::kNormal;
  };

  // The result views `bytes`.
  static SentencePieceProto parse(std::string_view bytes, const std::string& place);

  std::vector<Piece> pieces;
  ModelType model_type = ModelType::kUnigram;
  bool byte_fallback = false;
  bool treat_whitespace_as_suffix = false;
  std::string_view bos_piece = "<s>";
  std::string_view eos_piece = "</s>";
  std::string_view pad_piece = "<pad>";

  std::string_view precompiled_charsmap;
  bool add_dummy_prefix = true;
  bool remove_extra_whitespaces = true;
  bool escape_whitespaces = true;
};

}  // namespace trireme::tokenization
