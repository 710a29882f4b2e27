#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace trireme {

// The rows [first, end) of a set, counted from 0.
struct RowRange {
  int64_t first = 0;
  int64_t end = INT64_MAX;
};

// Some of a set's rows, written as a slice in Python: ":1000", "95%:" or "-100:".
class RowSlice {
 public:
  static std::optional<RowSlice> parse(std::string_view text);

  // Whether `among` depends on its argument, which takes a pass over the files to find.
  bool needs_count() const { return first_.needs_count() || end_.needs_count(); }
  RowRange among(int64_t rows) const { return {first_.among(rows), end_.among(rows)}; }

 private:
  struct Bound {
    int64_t value = 0;  // counted from the end if it is negative
    bool in_percent = false;

    static std::optional<Bound> parse(std::string_view text, int64_t if_empty);
    bool needs_count() const { return in_percent || value < 0; }
    int64_t among(int64_t rows) const;
  };

  RowSlice(Bound first, Bound end) : first_(first), end_(end) {}

  Bound first_;
  Bound end_;
};

}  // namespace trireme
