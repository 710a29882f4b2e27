#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trireme {

enum class FileFormat { kAuto, kJson, kCsv, kTsv, kText, kHdf5, kParquet, kMds };
enum class TextUnit { kFile, kParagraph, kLine, kRawLine };
enum class AlpacaStyle { kAuto, kChat, kStanford, kPlain };
enum class LongSamples { kAuto, kTruncate, kWindows, kDrop, kRefuse, kTruncateLeft };
enum class CutEnd { kNone, kEos, kMaskedEos };
enum class PairTokens { kApart, kTogether };
enum class ChatTurns { kTraced, kPairs };

// The columns that hold a sample: `prompt` with `response`, or one of the others. If none is named, and there is no
// template, the usual names are detected.
struct Columns {
  std::string prompt;
  std::string response;
  std::string text;
  std::string messages;
  std::string ids;

  bool operator==(const Columns&) const = default;
};

// Texts in which {NAME} stands for a column. Each takes the place of the column of the same role.
struct Templates {
  std::string prompt;
  std::string response;
  std::string text;
  std::string row;  // Jinja that rewrites the whole row, before its columns are looked at

  bool operator==(const Templates&) const = default;
};

// Which tokens of a pair or a conversation are learnt.
struct Targets {
  int64_t prompts_from = 0;  // a prompt of this many tokens or more is learnt too; with 0, none is
  bool last_response_only = false;
  std::vector<std::string> never;  // in any row: roles such as pad_token, ids, and tokens' texts
};

// How a row's texts become tokens.
struct Tokenising {
  PairTokens pair_tokens = PairTokens::kApart;
  ChatTurns chat_turns = ChatTurns::kTraced;
  bool always_adds_special = false;  // the tokenizer's own, around each text, even one that spells them out
  bool special_as_text = false;      // a row's text gives no special token, whatever it spells
  // A token's text, or empty for none, in place of the tokenizer's own.
  std::optional<std::string> bos;
  std::optional<std::string> eos;
};

// How files become samples, whatever the model. docs/data.md explains each.
struct ReadOptions {
  FileFormat format = FileFormat::kAuto;
  std::string encoding;  // as iconv names it; empty for Unicode
  TextUnit text_unit = TextUnit::kFile;
  std::string id_type = "int64";  // of ids that a file stores as bare bytes
  Columns columns;
  Templates templates;
  AlpacaStyle alpaca = AlpacaStyle::kAuto;
  LongSamples long_samples = LongSamples::kAuto;
  int64_t window_overlap = 0;
  bool skip_bad_rows = false;
  std::string rows;  // a RowSlice; empty for all
  Tokenising tokenising;
  Targets targets;
  bool drop_empty = false;
  CutEnd cut_end = CutEnd::kNone;
  int64_t join_rows = 0;  // how many at a time; 0 for none
};

}  // namespace trireme
