#pragma once

// A matmul in cuBLASLt's terms: D = alpha op(A) op(B) + beta D + bias, with column-major matrices.

#include <compare>
#include <cstdint>

#include "base/dtype.h"

namespace trireme::cuda {

struct MatrixLayout {
  DType dtype = DType::kF32;
  int64_t rows = 0;  // as it is stored, before any transposition
  int64_t cols = 0;
  int64_t leading = 0;    // elements from one column to the next
  int64_t alignment = 0;  // of its address, in bytes

  auto operator<=>(const MatrixLayout&) const = default;
};

// All that the choice of an algorithm depends on.
struct MatmulShape {
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout d;
  bool transpose_a = false;
  bool transpose_b = false;
  bool adds_bias = false;    // an element for each row of D, of D's dtype
  bool accumulates = false;  // beta is 1, and otherwise 0

  auto operator<=>(const MatmulShape&) const = default;
};

struct MatmulOperands {
  uintptr_t a = 0;
  uintptr_t b = 0;
  uintptr_t d = 0;
  uintptr_t bias = 0;
  float alpha = 1;
};

// A shape's descriptors, and the algorithms that cuBLASLt proposes for it: possibly none, and its favourite first.
class MatmulPlan {
 public:
  static constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;  // what NVIDIA advises from Hopper on

  virtual ~MatmulPlan() = default;

  virtual int candidates() const = 0;
  // False, with nothing done, if cuBLASLt now refuses what it proposed.
  [[nodiscard]] virtual bool run(int candidate, const MatmulOperands& operands, uintptr_t workspace, void* stream) = 0;
};

}  // namespace trireme::cuda
