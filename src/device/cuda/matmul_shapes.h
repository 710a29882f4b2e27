#pragma once

// From op::Matmul to cuBLASLt's terms. A row-major matrix is the column-major one transposed, and (a b)' = b' a', so
// the op's `b` becomes A, its `a` becomes B, and nothing is moved.

#include "device/cuda/matmul_plan.h"
#include "device/ops.h"

namespace trireme::cuda {

// Whether cuBLASLt can be asked to add the op's bias by itself.
bool bias_suits_epilogue(const op::Matmul& op);

// The op has no bias, or one that suits the epilogue.
MatmulShape shape_of(const op::Matmul& op);
MatmulOperands operands_of(const op::Matmul& op);

}  // namespace trireme::cuda
