#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/wording.h"
#include "data/files/csv_row.h"
#include "data/files/json_text.h"
#include "data/files/records.h"
#include "data/rows/column_names.h"

namespace trireme {
namespace {

constexpr int kMostTitleLines = 50;
constexpr size_t kLongestHeader = 1 << 20;

struct CsvHeader {
  CsvDialect dialect;
  CsvRow row;
};

// The first row under the delimiter that gives it the most cells, among those with which it passes the test.
std::optional<CsvHeader> header_at(std::string_view text, std::string_view delimiters, const HeaderTest& is_header) {
  std::optional<CsvHeader> best;
  for (const char delimiter : delimiters) {
    const CsvDialect dialect{.delimiter = delimiter, .strict_quotes = delimiter != '\t'};
    CsvRow row = split_csv_row(text.substr(0, kLongestHeader), true, dialect).value_or(CsvRow());
    if (row.fault || row.size == kLongestHeader || !is_header(row.cells)) continue;
    if (!best || row.cells.size() > best->row.cells.size()) best = {dialect, std::move(row)};
  }
  return best;
}

bool same_name(const std::string& a, const std::string& b) {
  return a.size() == b.size() && column_key(a) == column_key(b);
}

bool is_blank(std::span<const std::string> cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return without_blanks(cell).empty(); });
}

// A row can pass for a header by having the word "text" in a cell. Then the line above is as wide, and no title.
bool is_a_row_below(std::string_view above, const CsvHeader& header) {
  const std::vector<std::string>& names = header.row.cells;
  const std::vector<std::string> cells = split_csv_row(above, true, header.dialect).value_or(CsvRow()).cells;
  const auto is_empty = [](const std::string& cell) { return without_blanks(cell).empty(); };
  return cells.size() == names.size() && std::ranges::none_of(cells, is_empty) &&
         (names.size() > 2 || std::ranges::any_of(names, is_digits));
}

// Most writers of TSV never quote, so two stray quotes can swallow the rows between them.
bool could_be_several_rows(std::string_view text, size_t columns) {
  int lines = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1, ++lines) {
    end = std::min(text.find('\n', at), text.size());
    if (static_cast<size_t>(std::ranges::count(text.substr(at, end - at), '\t')) + 1 != columns) return false;
  }
  return lines > 1;
}

class CsvRecords : public RecordSource {
 public:
  CsvRecords(TextInput input, char usual, const HeaderTest& is_header, OnNote note, bool keeps_empty_text)
      : input_(std::move(input)), note_(std::move(note)), keeps_empty_text_(keeps_empty_text) {
    std::string delimiters = usual + std::string(",;\t|");
    // Excel's way of naming the delimiter.
    if (input_.skip_blank_lines() && input_.rest().starts_with("sep=") && input_.line_end() == 5) {
      delimiters = input_.rest().substr(4, 1);
      input_.consume(5);
    }
    if (input_.skip_blank_lines()) find_header(delimiters, is_header);
  }

  std::optional<Record> next() override {
    while (input_.skip_blank_lines()) {
      std::optional<CsvRow> row;
      while (!(row = split_csv_row(input_.rest(), input_.ended(), dialect_))) input_.more();
      Record record{.number = input_.line(), .fault = row->fault};
      if (dialect_.delimiter == '\t' && could_be_several_rows(input_.rest().substr(0, row->size), names_.size())) {
        record.fault = {
            "a cell starts with a quote that closes on a later line, yet each of those lines looks like a row",
            "put such a cell in quotes and double its own, or save the file as JSON Lines"};
      }
      const bool is_kept = keeps_empty_text_ && names_.size() == 1 && input_.rest().starts_with('"');
      input_.consume(row->size);
      if (record.fault) return record;
      if (is_blank(row->cells) && !is_kept) continue;
      if (std::ranges::equal(row->cells, names_, same_name)) {
        note_(record.number, "the header stands here again, and is not taken as a row");
        continue;
      }
      fill(record, row->cells);
      return record;
    }
    return std::nullopt;
  }

 private:
  void find_header(std::string_view delimiters, const HeaderTest& is_header) {
    while (input_.rest().size() < 2 * kLongestHeader && input_.more()) {
    }
    const std::string_view text = input_.rest();
    size_t at = 0;
    size_t above = 0;
    for (int lines = 0; lines <= kMostTitleLines && at < text.size(); ++lines) {
      if (std::optional<CsvHeader> header = header_at(text.substr(at), delimiters, is_header)) {
        if (at > 0) {
          if (is_a_row_below(text.substr(above, at - above), *header)) break;
          note_(input_.line(), fmt::format("taken as a title above the header, and left out: {} from '{}'",
                                           count_of(lines, "line"), shorten(text.substr(0, text.find('\n')))));
        }
        input_.consume(at + header->row.size);
        return adopt(std::move(*header));
      }
      above = std::exchange(at, std::min(text.find('\n', at), text.size()) + 1);
    }

    std::vector<std::string> names =
        header_at(text, delimiters, [](auto) { return true; }).value_or(CsvHeader()).row.cells;
    for (std::string& name : names) name = fmt::format("'{}'", shorten(name));
    input_.fail(
        0, "no header names the columns to train on" + (names.empty() ? "" : ": the first line has " + list_of(names)),
        "set data.columns to {prompt: NAME, response: NAME} or to {text: NAME}, with names that the header has; to "
        "classify, to {text: NAME, label: NAME}");
  }

  void adopt(CsvHeader header) {
    dialect_ = header.dialect;
    names_ = std::move(header.row.cells);
    const auto after_space = [](const std::string& name) { return name.starts_with(' '); };
    dialect_.space_after_delimiter = std::all_of(names_.begin() + 1, names_.end(), after_space);
    // With one column, a spreadsheet may have had any delimiter in mind, and so have left commas unquoted.
    if (names_.size() == 1) dialect_.delimiter = '\n';
    for (size_t i = 1; dialect_.space_after_delimiter && i < names_.size(); ++i)
      names_[i] = std::string(without_blanks(names_[i]));
    for (named_ = names_.size(); named_ > 1 && without_blanks(names_[named_ - 1]).empty();) --named_;
  }

  // A wrong count of cells nearly always means a missing pair of quotes, after which no cell can be trusted.
  void fill(Record& record, std::span<const std::string> cells) const {
    if (cells.size() < named_ || !is_blank(cells.subspan(std::min(cells.size(), names_.size())))) {
      record.fault = {
          fmt::format("the row has {}, but the header has {}", count_of(std::ssize(cells), "cell"), names_.size()),
          fmt::format("put each cell that holds a line break or {} in quotes",
                      dialect_.delimiter == '\t' ? "a tab" : fmt::format("'{}'", dialect_.delimiter))};
      return;
    }
    record.text = "{";
    for (size_t i = 0; i < named_; ++i) {
      append_json_key(names_[i].size() > kLongestColumnName ? "" : std::string_view(names_[i]), record.text);
      append_json_string(cells[i], record.text);
    }
    record.text += '}';
  }

  TextInput input_;
  OnNote note_;
  bool keeps_empty_text_;
  CsvDialect dialect_;
  std::vector<std::string> names_;
  size_t named_ = 0;  // the columns up to the last that has a name
};

}  // namespace

std::unique_ptr<RecordSource> csv_records(TextInput input, char usual, const HeaderTest& is_header, OnNote note,
                                          bool keeps_empty_text) {
  return std::make_unique<CsvRecords>(std::move(input), usual, is_header, std::move(note), keeps_empty_text);
}

// Prose may have the word "text" between two commas, but hardly between tabs, or with no space after the comma.
bool starts_with_header(std::string_view text, const HeaderTest& is_header) {
  const std::optional<CsvHeader> header = header_at(text, ",;\t|", is_header);
  const auto after_space = [](const std::string& cell) { return cell.starts_with(' '); };
  return header && header->row.cells.size() > 1 && std::ranges::none_of(header->row.cells, after_space);
}

}  // namespace trireme
