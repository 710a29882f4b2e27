#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/rows/row.h"

namespace trireme {

inline constexpr size_t kMostColumns = 16'384;

struct CsvDialect {
  char delimiter = ',';       // '\n' for a table of one column
  bool strict_quotes = true;  // else a cell that only starts with a quote is taken as it is, as in most TSV
  bool space_after_delimiter = false;
};

struct CsvRow {
  std::vector<std::string> cells;
  size_t size = 0;  // in bytes, with its line end
  std::optional<BadRow> fault;
};

// The row that `text` starts with, as RFC 4180 has it. Nothing if that depends on text to come, unless `text` is `all`.
std::optional<CsvRow> split_csv_row(std::string_view text, bool all, const CsvDialect& dialect);

}  // namespace trireme
