#pragma once

// Matmuls of bf16 operands with AVX-512 BF16, by a kernel of our own. Unlike oneDNN's, it takes any strides, has no
// primitive to look up, and fetches the next block of `b` from memory while it multiplies with the present one.

#include "device/cpu/workspace.h"
#include "device/ops.h"

namespace trireme::cpu {

// False on other processors, AMX's among them, and for an odd depth along the rows of `a`.
bool suits_avx512_matmul(const op::Matmul& op);

inline constexpr int64_t kAvx512MatmulBytes = 1 << 20;  // the least workspace

// On the calling thread. An element's bits do not depend on the rows or columns that are computed with it.
void run_avx512_matmul(const op::Matmul& op, Workspace workspace);

// Its steps, for a caller that uses an operand many times or writes it in this form.
namespace avx512 {

#ifdef __x86_64__
inline constexpr bool kIsCompiled = true;
#else
inline constexpr bool kIsCompiled = false;
#endif

// A panel is [depth / 2, kPanelCols] pairs of neighbours along the depth. `to` gets one for so many of the result's
// columns.
inline constexpr int64_t kPanelCols = 64;
void pack_panels(const Tensor& to, const Tensor& b, bool is_transposed);
// In bf16. `to` has room for a multiple of 16 rows and 32 columns, and gets zeros there.
void transpose(const Tensor& to, const Tensor& a);
// out = a b, or +=. The depth is even.
void multiply(const Tensor& out, const Tensor& a, const Tensor& panels, bool accumulate);

// The panels of a transposed `b`, in the workspace.
Tensor packed(const Tensor& b, Workspace& workspace);
// out = a b, for an `a` that comes from main memory, as do the rows that follow it.
void multiply_streamed(const Tensor& out, const Tensor& a, const Tensor& panels);

}  // namespace avx512

}  // namespace trireme::cpu
