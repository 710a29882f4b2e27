#include "base/tensor.h"

namespace trireme {

Tensor Tensor::row_range(int64_t first, int64_t count) const {
  expect(first >= 0 && count >= 0 && first + count <= rows, "a range of rows lies inside its tensor");
  return {address + first * stride * size_of(dtype), dtype, place, count, cols, stride};
}

Tensor Tensor::col_range(int64_t first, int64_t count) const {
  expect(first >= 0 && count >= 0 && first + count <= cols, "a range of columns lies inside its tensor");
  return {address + first * size_of(dtype), dtype, place, rows, count, stride};
}

Tensor Tensor::view(int64_t row_count, int64_t col_count, int64_t offset) const {
  expect(dense() && offset >= 0 && offset + row_count * col_count <= size(), "a view lies inside a dense tensor");
  return {address + offset * size_of(dtype), dtype, place, row_count, col_count, col_count};
}

}  // namespace trireme
