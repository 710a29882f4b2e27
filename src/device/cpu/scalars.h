#pragma once

// Single elements of fp32 or bf16 tensors, for the ops that have too little work to need vectors.

#include "base/tensor.h"

namespace trireme::cpu {

inline float get(const Tensor& t, int64_t row, int64_t col) {
  return t.dtype == DType::kBF16 ? t.row<BFloat16>(row)[col].to_float() : t.row<float>(row)[col];
}

inline void set(const Tensor& t, int64_t row, int64_t col, float value) {
  if (t.dtype == DType::kBF16) {
    t.row<BFloat16>(row)[col] = BFloat16::from(value);
  } else {
    t.row<float>(row)[col] = value;
  }
}

// An absent tensor gets nothing.
inline void add(const Tensor& t, int64_t row, int64_t col, double value) {
  if (t) set(t, row, col, static_cast<float>(get(t, row, col) + value));
}

}  // namespace trireme::cpu
