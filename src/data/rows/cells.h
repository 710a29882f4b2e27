#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// A row's columns, read from a JSON object. A name is found as it is spelled, or else by its `column_key`.
// A column that is missing, given twice or of another type is a BadRow. One per thread.
class Cells {
 public:
  Cells();
  ~Cells();

  // `json` must outlive the calls that follow. A bare string is a row with the one column "text", and a bare list of
  // messages one with "messages".
  void parse(std::string_view json);
  // From here on, the row does not have these.
  void remove(std::span<const std::string> columns);
  // The filled columns whose values nothing below has asked for.
  std::vector<std::string> unread() const;

  bool has(std::string_view column) const;
  // It is there, and is not null, "" or [].
  bool filled(std::string_view column) const;
  bool is_list(std::string_view column) const;
  bool is_list_of_lists(std::string_view column) const;
  size_t list_size(std::string_view column) const;  // 0 for what is no list
  // A text itself, or else the value as JSON. The column still counts as unread.
  std::string peek(std::string_view column) const;
  std::string names() const;  // "'a' and 'b'"

  // A number, or true or false, is taken as it is written.
  std::string text(std::string_view column);
  std::string text_or_empty(std::string_view column) { return filled(column) ? text(column) : ""; }
  // Of a list; or of a text that holds a JSON list, or words between spaces.
  std::vector<std::string> texts(std::string_view column);
  // Of a list or one number; or of a text such as "[1, 2]" or "1 2", as a table stores a list.
  std::vector<int64_t> integers(std::string_view column) const;
  std::vector<std::vector<int64_t>> lists_of_integers(std::string_view column) const;
  // Empty unless it is filled.
  std::string json(std::string_view column) const;
  // The same, with every number as it was written.
  std::string json_as_written(std::string_view column) const;

 private:
  struct Parsed;

  std::unique_ptr<Parsed> parsed_;
};

}  // namespace trireme
