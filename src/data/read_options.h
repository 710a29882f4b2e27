#pragma once

#include <cstdint>
#include <string>

namespace trireme {

enum class FileFormat { kAuto, kJson, kCsv, kTsv, kText, kHdf5, kParquet };
enum class TextUnit { kFile, kParagraph, kLine };
enum class AlpacaStyle { kAuto, kChat, kStanford, kPlain };
enum class LongSamples { kAuto, kTruncate, kWindows, kDrop, kRefuse };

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

  bool operator==(const Templates&) const = default;
};

// How files become samples, whatever the model. docs/data.md explains each.
struct ReadOptions {
  FileFormat format = FileFormat::kAuto;
  std::string encoding;  // as iconv names it; empty for Unicode
  TextUnit text_unit = TextUnit::kFile;
  Columns columns;
  Templates templates;
  AlpacaStyle alpaca = AlpacaStyle::kAuto;
  LongSamples long_samples = LongSamples::kAuto;
  int64_t window_overlap = 0;
  bool skip_bad_rows = false;
};

}  // namespace trireme
