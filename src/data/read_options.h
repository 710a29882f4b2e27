#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

enum class FileFormat { kAuto, kJson, kCsv, kTsv, kText, kHdf5, kParquet, kMds, kArrow };
enum class TextUnit { kFile, kParagraph, kLine, kRawLine };
enum class AlpacaStyle { kAuto, kChat, kStanford, kPlain };
enum class LongSamples { kAuto, kTruncate, kWindows, kDrop, kRefuse, kTruncateLeft, kTruncateRows };
enum class CutEnd { kNone, kEos, kMaskedEos };
enum class PairFormat { kAuto, kChat, kRaw };
enum class PairTokens { kApart, kTogether, kContinued };
enum class ChatTurns { kTraced, kPairs };

// What an objective takes from a row: text to imitate, a chosen and a rejected answer, a text and its label, or a
// prompt.
enum class RowUse { kImitation, kPreferences, kLabels, kPrompts, kTexts };

// The columns that hold a sample: `prompt` with `response`, or one of the others. If none is named, and there is no
// template, the usual names are detected.
struct Columns {
  std::string prompt;
  std::string response;
  std::string text;
  std::string messages;
  std::string ids;
  std::string label;  // of a text to classify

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
  PairTokens pair_tokens = PairTokens::kContinued;
  ChatTurns chat_turns = ChatTurns::kTraced;
  bool always_adds_special = false;  // the tokenizer's own, around each text, even one that spells them out
  bool special_as_text = false;      // a row's text gives no special token, whatever it spells
  // A token's text, or empty for none, in place of the tokenizer's own.
  std::optional<std::string> bos;
  std::optional<std::string> eos;
};

// What the job goes without, on purpose.
struct Ignored {
  std::vector<std::string> fields;  // columns, and keys of messages
  bool extras = false;              // labels, marks and borders are not looked for, and a template may drop anything

  bool has(std::string_view field) const { return std::ranges::count(fields, field) > 0; }
  bool operator==(const Ignored&) const = default;
};

// How files become samples, whatever the model. docs/data.md explains each.
struct ReadOptions {
  static constexpr int64_t kLatestVersion = 2;

  // A run must get the samples that it began with, so a rule that changes samples names the version that it is from.
  bool since(int64_t first_version) const { return version >= first_version; }

  int64_t version = kLatestVersion;
  FileFormat format = FileFormat::kAuto;
  std::string encoding;  // as iconv names it; empty for Unicode
  TextUnit text_unit = TextUnit::kFile;
  std::string id_type = "int64";  // of ids that a file stores as bare bytes
  Columns columns;
  Templates templates;
  Ignored ignored;
  PairFormat pair_format = PairFormat::kAuto;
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
