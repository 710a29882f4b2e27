#include "device/cuda/matmul_shapes.h"

#include <algorithm>
#include <bit>

namespace trireme::cuda {
namespace {

// The fastest algorithms need this and no more. To tell of more would only make more shapes.
constexpr uintptr_t kFullAlignment = 16;

int64_t alignment_of(uintptr_t address) { return int64_t{1} << std::countr_zero(address | kFullAlignment); }

MatrixLayout transposed(const Tensor& t) {
  // The stride of a single row means nothing to us, but cuBLASLt wants it to cover the row.
  return {t.dtype, t.cols, t.rows, std::max(t.stride, t.cols), alignment_of(t.address)};
}

}  // namespace

bool bias_suits_epilogue(const op::Matmul& op) {
  return op.bias.dtype == op.out.dtype && op.bias.address % kFullAlignment == 0;
}

MatmulShape shape_of(const op::Matmul& op) {
  expect(!op.bias || bias_suits_epilogue(op), "cuBLASLt is given a bias that it can add");
  return {.a = transposed(op.b),
          .b = transposed(op.a),
          .d = transposed(op.out),
          .transpose_a = op.transpose_b,
          .transpose_b = op.transpose_a,
          .adds_bias = static_cast<bool>(op.bias),
          .accumulates = op.accumulate};
}

MatmulOperands operands_of(const op::Matmul& op) {
  return {.a = op.b.address, .b = op.a.address, .d = op.out.address, .bias = op.bias.address, .alpha = op.scale};
}

}  // namespace trireme::cuda
