#include "data/files/csv_row.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"

namespace trireme {
namespace {

constexpr size_t kNone = std::string_view::npos;

size_t after_spaces(std::string_view text, size_t at) { return std::min(text.find_first_not_of(' ', at), text.size()); }

size_t closing_quote(std::string_view text, size_t opening) {
  size_t at = text.find('"', opening + 1);
  while (at != kNone && text.substr(at, 2) == "\"\"") at = text.find('"', at + 2);
  return at;
}

std::string unquoted(std::string_view inside) {
  std::string cell;
  for (size_t quote = inside.find('"'); quote != kNone; quote = inside.find('"')) {
    cell += inside.substr(0, quote + 1);
    inside.remove_prefix(quote + 2);
  }
  return cell += inside;
}

}  // namespace

std::optional<CsvRow> split_csv_row(std::string_view text, bool all, const CsvDialect& dialect) {
  const auto ends_cell = [&](size_t at) {
    return at == text.size() || text[at] == dialect.delimiter || text[at] == '\n';
  };
  CsvRow row;
  for (size_t start = 0;;) {
    const size_t opening = after_spaces(text, start);
    const bool opens = text.substr(opening, 1) == "\"";
    const size_t closing = opens ? closing_quote(text, opening) : kNone;
    size_t end = closing == kNone ? text.size() : after_spaces(text, closing + 1);
    if (opens && end == text.size() && !all) return std::nullopt;

    const bool quoted = closing != kNone && ends_cell(end);
    if (!quoted) {
      if (dialect.space_after_delimiter && start > 0) start = opening;
      for (end = start; !ends_cell(end);) ++end;
      if (end == text.size() && !all) return std::nullopt;
    }
    if (opens && !quoted && dialect.strict_quotes && !row.fault) {
      row.fault = {fmt::format("cell {} starts with a quote but does not end with one: {}", row.cells.size() + 1,
                               shorten(text.substr(start, end - start))),
                   "put the whole cell in quotes, and double each quote within it"};
    }
    if (row.cells.size() < kMostColumns) {
      row.cells.push_back(quoted ? unquoted(text.substr(opening + 1, closing - opening - 1))
                                 : std::string(text.substr(start, end - start)));
    } else if (!row.fault) {
      row.fault = {fmt::format("the row has more than {}", count_of(kMostColumns, "cell")),
                   "put a list of ids in one cell"};
    }

    start = end + 1;
    if (end < text.size() && text[end] != '\n') continue;
    row.size = std::min(start, text.size());
    return row;
  }
}

}  // namespace trireme
