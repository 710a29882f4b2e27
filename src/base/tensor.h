#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/dtype.h"
#include "base/error.h"

namespace trireme {

// Code above the device seam may read and write kHost memory only, even when the device is the CPU.
enum class Place : uint8_t { kHost, kDevice };

// A row-major matrix in memory that someone else owns; a vector is one row. A default Tensor means "not given".
struct Tensor {
  // An integer, because it may belong to another address space, or to none while memory is only being counted.
  uintptr_t address = 0;
  DType dtype = DType::kF32;
  Place place = Place::kHost;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  // elements from one row to the next

  explicit operator bool() const { return address != 0; }
  int64_t size() const { return rows * cols; }
  int64_t bytes() const { return size() * size_of(dtype); }
  bool dense() const { return stride == cols || rows <= 1; }
  bool has_shape(int64_t row_count, int64_t col_count) const { return rows == row_count && cols == col_count; }

  Tensor row_range(int64_t first, int64_t count) const;
  Tensor col_range(int64_t first, int64_t count) const;
  Tensor first_rows(int64_t count) const { return row_range(0, count); }
  // The elements of a dense tensor from `offset` on, seen as another dense matrix.
  Tensor view(int64_t row_count, int64_t col_count, int64_t offset = 0) const;
  Tensor flat() const { return view(1, size()); }

  // Raw access for back ends, which know whose memory this is.
  template <class T = std::byte>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(address + index * stride * size_of(dtype));  // NOLINT(performance-no-int-to-ptr)
  }

  // The elements of a dense host tensor.
  template <class T>
  std::span<T> on_host() const {
    expect(place == Place::kHost && dense() && sizeof(T) == size_of(dtype), "the host reads dense host memory");
    return {row<T>(0), static_cast<size_t>(size())};
  }
};

// Views host memory as a dense matrix.
inline Tensor host_tensor(const void* data, DType dtype, int64_t rows, int64_t cols) {
  return {reinterpret_cast<uintptr_t>(data), dtype, Place::kHost, rows, cols, cols};
}

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

constexpr int64_t product_of(std::span<const int64_t> shape) {
  int64_t product = 1;
  for (const int64_t side : shape) product *= side;
  return product;
}

}  // namespace trireme
