// SentencePiece's tokenizer.model, as components that encode each stretch between added tokens as its library would.

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/wording.h"
#include "text/base64.h"
#include "text/forms/components.h"
#include "text/forms/forms.h"
#include "text/forms/sentencepiece_proto.h"
#include "text/steps/character_map.h"

namespace trireme::tokenization {
namespace {

using nlohmann::json;
using Proto = SentencePieceProto;
using PieceType = Proto::PieceType;

json replacement(std::string_view kind, std::string_view pattern, std::string_view content) {
  json step = {{"type", "Replace"}, {"content", content}};
  step["pattern"][std::string(kind)] = pattern;
  return step;
}

json normalizer_of(const Proto& proto, bool adds_prefix) {
  json steps = json::array();
  if (!proto.precompiled_charsmap.empty()) {
    steps.push_back({{"type", "Precompiled"}, {"precompiled_charsmap", to_base64(proto.precompiled_charsmap)}});
  }
  if (proto.remove_extra_whitespaces) {
    steps.push_back(replacement("Regex", " {2,}", " "));
    steps.push_back(replacement("Regex", R"(\A | \z)", ""));
  }
  if (adds_prefix) steps.push_back({{"type", "Prepend"}, {"prepend", proto.escape_whitespaces ? "▁" : " "}});
  if (proto.escape_whitespaces) steps.push_back(replacement("String", " ", "▁"));
  return {{"type", "Sequence"}, {"normalizers", steps}};
}

json decoder_of(const Proto& proto, bool adds_prefix) {
  json steps = json::array({replacement("String", "▁", " ")});
  if (proto.byte_fallback) steps.push_back({{"type", "ByteFallback"}});
  steps.push_back({{"type", "Fuse"}});
  if (adds_prefix) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", steps}};
}

// Best first; among equals, in the order of their ids.
std::vector<std::string_view> pieces_of_type(const Proto& proto, PieceType type) {
  std::vector<Proto::Piece> pieces = proto.pieces;
  std::erase_if(pieces, [&](const Proto::Piece& piece) { return piece.type != type; });
  std::ranges::stable_sort(pieces, std::greater(), &Proto::Piece::score);
  std::vector<std::string_view> texts(pieces.size());
  std::ranges::transform(pieces, texts.begin(), &Proto::Piece::text);
  return texts;
}

std::string regex_for_any(std::vector<std::string_view> texts) {
  std::ranges::stable_sort(texts, std::greater(), &std::string_view::size);
  std::string regex;
  for (const std::string_view text : texts) {
    if (!regex.empty()) regex += '|';
    for (const char byte : text) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) regex += '\\';
      regex += byte;
    }
  }
  return regex;
}

void describe_bpe(const Proto& proto, std::string_view unknown, json& components, Definition& definition) {
  const std::string place = definition.settings.place();
  components["model"] = {{"type", "BPE"}, {"unk_token", unknown}, {"fuse_unk", true}};
  if (proto.model_type == Proto::ModelType::kBpe) {
    if (!pieces_of_type(proto, PieceType::kUnused).empty()) {
      refuse_setting(place, "BPE with unused pieces is not supported");
    }
    definition.merges = merges_into(pieces_of_type(proto, PieceType::kNormal), place);
  }
  // These are found before any merge, and take part in none.
  if (const auto symbols = pieces_of_type(proto, PieceType::kUserDefined); !symbols.empty()) {
    components["pre_tokenizer"] = split_at_regex(regex_for_any(symbols));
    components["model"]["ignore_merges"] = true;
  }
}

void describe_unigram(const Proto& proto, int32_t unknown, json& components, Definition& definition) {
  components["model"] = {{"type", "Unigram"}, {"unk_id", unknown}};
  for (const Proto::Piece& piece : proto.pieces) {
    double score = std::numeric_limits<double>::quiet_NaN();
    if (piece.type == PieceType::kNormal) score = piece.score;
    // SentencePiece scores a user-defined symbol by its length, above any ordinary piece.
    if (piece.type == PieceType::kUserDefined) {
      score = static_cast<float>(0.1 * static_cast<double>(piece.text.size() - 1));
    }
    definition.scores.push_back(score);
  }
}

void refuse_unsupported(const Proto& proto, const std::string& place) {
  if (proto.model_type == Proto::ModelType::kWord) refuse_setting(place, "the model type \"word\" is not supported");
  if (proto.treat_whitespace_as_suffix) refuse_setting(place, "treat_whitespace_as_suffix is not supported");
  if (proto.precompiled_charsmap.empty()) return;

  // SentencePiece hides such a symbol from its normaliser, which no tokenizer.json can do.
  const CharacterMap map(proto.precompiled_charsmap, Library::kSentencePiece, place);
  Rewriter rewriter;
  for (const std::string_view symbol : pieces_of_type(proto, PieceType::kUserDefined)) {
    rewriter.start(symbol, /*tracks=*/false);
    map.apply(rewriter);
    if (rewriter.finish() == symbol || symbol.find("▁") != std::string_view::npos) continue;
    refuse_setting(place, fmt::format("the user-defined symbol {} is not supported, as the normaliser would change it",
                                      json_string(shorten(symbol))));
  }
}

}  // namespace

Definition read_sentencepiece(const TokenizerSource& source, const Configs& configs) {
  const std::string place = source.place_of("tokenizer.model");
  const Proto proto = Proto::parse(*source.find("tokenizer.model"), place);
  refuse_unsupported(proto, place);

  Definition definition = converted_from(place);
  definition.library = Library::kSentencePiece;
  definition.family = configs.stated;
  const bool adds_prefix = proto.add_dummy_prefix && configs.config["add_prefix_space"].boolean_or(true);
  json components = {{"normalizer", normalizer_of(proto, adds_prefix)}, {"decoder", decoder_of(proto, adds_prefix)}};

  std::optional<Definition::Token> unknown;
  for (const Proto::Piece& piece : proto.pieces) {
    const Definition::Token token{piece.text, static_cast<int32_t>(definition.tokens.size())};
    definition.tokens.push_back(token);
    if (piece.type != PieceType::kControl && piece.type != PieceType::kUnknown) continue;
    components["added_tokens"].push_back(special_token(token.text, token.id));
    if (piece.type == PieceType::kUnknown) unknown = token;
    if (piece.text == proto.bos_piece) definition.default_roles.push_back({"bos_token", std::string(piece.text)});
    if (piece.text == proto.eos_piece) definition.default_roles.push_back({"eos_token", std::string(piece.text)});
    if (piece.text == proto.pad_piece) definition.default_roles.push_back({"pad_token", std::string(piece.text)});
  }
  if (!unknown) throw InputError(place, "the SentencePiece model has no unknown piece", "download the file again");
  definition.default_roles.push_back({"unk_token", std::string(unknown->text)});

  if (proto.model_type == Proto::ModelType::kUnigram) {
    describe_unigram(proto, unknown->id, components, definition);
  } else {
    describe_bpe(proto, unknown->text, components, definition);
  }
  components["model"]["byte_fallback"] = proto.byte_fallback;
  set_components(components, definition);
  add_bos_and_eos(configs, /*adds_bos_by_default=*/true, definition);
  return definition;
}

}  // namespace trireme::tokenization
