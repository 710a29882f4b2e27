#include "data/rows/row_slice.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace trireme {

std::optional<RowSlice::Bound> RowSlice::Bound::parse(std::string_view text, int64_t if_empty) {
  if (text.empty()) return Bound{if_empty};
  Bound bound{.in_percent = text.ends_with('%')};
  const char* const end = text.data() + text.size() - (bound.in_percent ? 1 : 0);
  const auto [stop, error] = std::from_chars(text.data(), end, bound.value);
  if (error != std::errc() || stop != end) return std::nullopt;
  if (bound.in_percent && (bound.value < -100 || bound.value > 100)) return std::nullopt;
  return bound;
}

// A share goes to the nearest row, and half a row to the even one, as in the `datasets` library.
int64_t RowSlice::Bound::among(int64_t rows) const {
  const int64_t index = in_percent ? std::llrint(static_cast<double>(value * rows) / 100) : value;
  return index < 0 ? std::max<int64_t>(rows + index, 0) : index;
}

std::optional<RowSlice> RowSlice::parse(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::optional<Bound> first = Bound::parse(text.substr(0, colon), 0);
  const std::optional<Bound> end = Bound::parse(text.substr(colon + 1), INT64_MAX);
  return first && end ? std::optional(RowSlice(*first, *end)) : std::nullopt;
}

}  // namespace trireme
