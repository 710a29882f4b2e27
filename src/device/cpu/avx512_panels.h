#pragma once

// The steps of a matmul with AVX-512 BF16, on the calling thread: laying out its operands, and multiplying them.
// They exist only where `kIsCompiled`.

#include "device/cpu/lookahead.h"
#include "device/cpu/panels.h"
#include "device/cpu/workspace.h"

namespace trireme::cpu::avx512 {

#ifdef __x86_64__
inline constexpr bool kIsCompiled = true;
#else
inline constexpr bool kIsCompiled = false;
#endif

// A panel is [depth / 2, kPanelCols] pairs of neighbours along the depth, for so many of the result's columns.
inline constexpr int64_t kPanelCols = 64;

// The panels' kernel. Without a transposed `a`, the depth must be even.
extern const PanelKernel kKernel;

// These two are for what is in the cache.
void pack_panels(const Tensor& to, const Tensor& b, bool is_transposed);
void transpose(const Tensor& to, const Tensor& a);
// The panels of a transposed `b`, in the workspace.
Tensor packed(const Tensor& b, Workspace& workspace);

// out = a b, or +=, for what is in the cache. `out` is fp32, with a multiple of 16 columns.
void multiply(const Tensor& out, const Tensor& a, const Tensor& panels, bool accumulate, Lookahead& meanwhile);
// out = a b, for an `a` that comes from main memory, as do the rows that follow it.
void multiply_streamed(const Tensor& out, const Tensor& a, const Tensor& panels);

}  // namespace trireme::cpu::avx512
