#include "device/cpu/panels.h"

#include <algorithm>

namespace trireme::cpu {

Packer::Packer(const PanelKernel& kernel, const Tensor& to, const Tensor& from, PackedForm form, bool prefetches)
    : pack_piece_(kernel.pack_piece),
      to_(to),
      from_(from),
      form_(form),
      prefetches_(prefetches),
      piece_rows_(form == PackedForm::kTranspose ? kLine / size_of(from.dtype) : 16),
      piece_cols_(kLine / size_of(from.dtype)),
      left_(divide_up(from.rows, piece_rows_) * divide_up(from.cols, piece_cols_)) {}

void Packer::spread_over(int64_t calls) { each_call_ = divide_up(left_, std::max<int64_t>(1, calls - 1)); }

void Packer::move_on(Place& place) const {
  place.col += piece_cols_;
  if (place.col >= from_.cols) place = {place.row + piece_rows_, 0};
}

// Until so many of the pieces that are left have been asked for.
void Packer::prefetch(int64_t pieces) {
  for (; prefetches_ && fetched_ < std::min(pieces, left_); ++fetched_, move_on(next_fetched_)) {
    const std::byte* line = from_.row(next_fetched_.row) + next_fetched_.col * size_of(from_.dtype);
    const int64_t stride = from_.stride * size_of(from_.dtype);
    const int64_t rows = std::min(piece_rows_, from_.rows - next_fetched_.row);
    for (int64_t row = 0; row < rows; ++row, line += stride) __builtin_prefetch(line, 0, /*to L2*/ 2);
  }
}

void Packer::pack(int64_t pieces) {
  constexpr int64_t kPiecesAhead = 4;  // enough lines on their way to keep the memory busy
  const int64_t ahead = std::max(each_call_, kPiecesAhead);
  // The first of several calls only fetches.
  if (prefetches_ && fetched_ == 0 && pieces < left_) return prefetch(ahead);
  for (pieces = std::min(pieces, left_); pieces > 0; --pieces, --left_, --fetched_, move_on(next_)) {
    prefetch(ahead + 1);
    pack_piece_(to_, from_, form_, next_.row, next_.col);
  }
}

}  // namespace trireme::cpu
