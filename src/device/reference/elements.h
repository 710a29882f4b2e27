#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "device/ops.h"

// Tensors of any float dtype, read and written in double precision.

namespace trireme::reference {

inline double get(const Tensor& t, int64_t row, int64_t col) {
  if (t.dtype == DType::kF64) return t.row<double>(row)[col];
  return t.dtype == DType::kBF16 ? t.row<BFloat16>(row)[col].to_float() : t.row<float>(row)[col];
}

inline void set(const Tensor& t, int64_t row, int64_t col, double value) {
  if (t.dtype == DType::kF64) {
    t.row<double>(row)[col] = value;
  } else if (t.dtype == DType::kBF16) {
    t.row<BFloat16>(row)[col] = BFloat16::from(static_cast<float>(value));
  } else {
    t.row<float>(row)[col] = static_cast<float>(value);
  }
}

// Rounds to bf16 with these of Dither's bits.
inline void set_dithered(const Tensor& t, int64_t row, int64_t col, double value, uint32_t bits) {
  if (t.dtype != DType::kBF16 || std::isnan(value)) return set(t, row, col, value);
  t.row<BFloat16>(row)[col].bits =
      static_cast<uint16_t>((std::bit_cast<uint32_t>(static_cast<float>(value)) + bits) >> 16);
}

inline void add(const Tensor& t, int64_t row, int64_t col, double value) { set(t, row, col, get(t, row, col) + value); }
inline int64_t index_at(const Tensor& t, int64_t i) { return t.row<int32_t>(0)[i]; }

template <class Term>
double sum_over(int64_t first, int64_t last, Term term) {
  double sum = 0;
  for (int64_t i = first; i < last; ++i) sum += term(i);
  return sum;
}

// Elements at equal steps in a float tensor. Nearly all the time goes into these, so the dtype is asked once a line.
struct Line {
  const Tensor& tensor;
  int64_t first;
  int64_t step;

  static Line along_row(const Tensor& t, int64_t row, int64_t col = 0) { return {t, row * t.stride + col, 1}; }
  static Line down_column(const Tensor& t, int64_t col) { return {t, col, t.stride}; }

  // Calls body(element), where element(i) is the line's i-th.
  template <class Body>
  auto read(Body body) const {
    if (tensor.dtype == DType::kBF16)
      return body(
          [at = tensor.row<BFloat16>(0) + first, by = step](int64_t i) -> double { return at[i * by].to_float(); });
    return body([at = tensor.row<float>(0) + first, by = step](int64_t i) -> double { return at[i * by]; });
  }
};

inline double dot_product(const Line& a, const Line& b, int64_t count) {
  return a.read([&](auto x) {
    return b.read([&](auto y) { return sum_over(0, count, [&](int64_t i) { return x(i) * y(i); }); });
  });
}

template <class Body>
void for_each_element(const Tensor& t, Body body) {
  for (int64_t row = 0; row < t.rows; ++row) {
    for (int64_t col = 0; col < t.cols; ++col) body(row, col);
  }
}

inline double dropout_factor(const DropMask& mask, int64_t row, int64_t head, int64_t feature) {
  if (!mask) return 1;
  return mask.keeps(mask.row_key(mask.tokens.row<int32_t>(0)[row], head), feature) ? mask.gain() : 0;
}

// The slope of a soft cap where its value is `capped`. A cap of 0 stands for none.
inline double soft_cap_slope(double capped, double cap) {
  return cap == 0 ? 1 : std::max(0.0, 1 - capped * capped / (cap * cap));
}

}  // namespace trireme::reference
