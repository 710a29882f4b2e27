#include "device/cpu/few_rows_matmul.h"

#include <algorithm>
#include <utility>

#include "base/threads.h"
#include "device/cpu/avx512_panels.h"
#include "device/cpu/kernels.h"
#include "device/cpu/packed_matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/few_rows_matmul.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// A vector of bf16 words holds its even elements in its lower halves, so `x` has each such stretch of the tokens'
// features as the even ones and then the odd ones.
// The weight is dense, and is read strictly in order, which memory serves faster than several rows at a time.
template <int kTokens, bool kNarrow>
HWY_INLINE void dot_rows_of(const Tensor& out, const Tensor& x, const Tensor& weight) {
  constexpr int64_t kAhead = 4096;  // bytes
  const int64_t depth = weight.cols;
  const float* const all_features = x.row<float>(0);
  const auto* at = weight.row<uint32_t>(0);
  for (int64_t n = 0; n < weight.rows; ++n) {
    Vector sums[kTokens];
#pragma GCC unroll 4
    for (int t = 0; t < kTokens; ++t) sums[t] = splat(0);
    for (int64_t k = 0; k < depth; k += (kNarrow ? 2 : 1) * lanes(), at += lanes()) {
      __builtin_prefetch(at + kAhead / sizeof(*at), 0, /*to L2*/ 2);
      const auto words = hn::LoadU(Words(), at);
      const Vector even = hn::BitCast(Floats(), kNarrow ? hn::ShiftLeft<16>(words) : words);
      const Vector odd = hn::BitCast(Floats(), hn::And(words, hn::Set(Words(), 0xffff0000U)));
#pragma GCC unroll 4
      for (int t = 0; t < kTokens; ++t) {
        const float* features = all_features + t * depth + k;
        sums[t] = hn::MulAdd(even, hn::LoadU(Floats(), features), sums[t]);
        if (kNarrow) sums[t] = hn::MulAdd(odd, hn::LoadU(Floats(), features + lanes()), sums[t]);
      }
    }
#pragma GCC unroll 4
    for (int t = 0; t < kTokens; ++t) out.row<float>(0)[t * out.stride + n] = sum_of(sums[t]);
  }
}

template <bool kNarrow>
HWY_INLINE void dot_rows_for(const Tensor& out, const Tensor& x, const Tensor& weight) {
  switch (x.rows) {
    case 1: return dot_rows_of<1, kNarrow>(out, x, weight);
    case 2: return dot_rows_of<2, kNarrow>(out, x, weight);
    case 3: return dot_rows_of<3, kNarrow>(out, x, weight);
    default: return dot_rows_of<4, kNarrow>(out, x, weight);
  }
}

// out [tokens, rows] fp32 = x weight^T, for up to four tokens.
void dot_rows(const Tensor& out, const Tensor& x, const Tensor& weight) {
  weight.dtype == DType::kBF16 ? dot_rows_for<true>(out, x, weight) : dot_rows_for<false>(out, x, weight);
}

// Fills `x` for dot_rows.
void arrange_features(const Tensor& x, const Tensor& a) {
  for (int64_t t = 0; t < a.rows; ++t) {
    auto* to = x.row<float>(t);
    if (a.dtype != DType::kBF16) std::copy_n(a.row<float>(t), a.cols, to);
    for (int64_t k = 0; a.dtype == DType::kBF16 && k < a.cols; k += 2 * lanes()) {
      const auto words = hn::LoadU(Words(), a.row<uint32_t>(t) + k / 2);
      hn::StoreU(hn::BitCast(Floats(), hn::ShiftLeft<16>(words)), Floats(), to + k);
      hn::StoreU(hn::BitCast(Floats(), hn::And(words, hn::Set(Words(), 0xffff0000U))), Floats(), to + k + lanes());
    }
  }
}

// Writes the op's columns from `first` on. `sums` has them as its columns or, if it is `flipped`, as its rows.
void store_sums(const op::Matmul& op, int64_t first, const Tensor& sums, bool flipped) {
  const int64_t count = flipped ? sums.rows : sums.cols;
  const hn::RebindToSigned<Floats> integers;
  const auto steps = hn::Mul(hn::Iota(integers, 0), hn::Set(integers, static_cast<int32_t>(sums.stride)));
  for (int64_t t = 0; t < op.out.rows; ++t) {
    const Row out(op.out, t, first);
    for_chunks(0, count, [&](Chunk c) TRIREME_VECTOR {
      const auto within = hn::IfThenElseZero(hn::FirstN(integers, c.count), steps);
      const Vector sum =
          flipped ? hn::GatherIndex(Floats(), sums.row<float>(c.offset) + t, within) : Row(sums, t).load(c);
      Vector result = hn::Mul(sum, splat(op.scale));
      if (op.bias) result = hn::Add(result, Row(op.bias, 0, first).load(c));
      op.accumulate ? out.add(c, result) : out.store(c, result);
    });
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(dot_rows);
HWY_EXPORT(arrange_features);
HWY_EXPORT(store_sums);

namespace {

constexpr int64_t kMostDotTokens = 4;
constexpr int64_t kMostTokens = 64;
constexpr int64_t kLeastWeights = 1 << 16;
constexpr int64_t kDepthMultiple = 32;  // two of the widest vectors
constexpr int64_t kOutputsAtOnce = 192;

// Calls body(first, count) for blocks of a thread's share of the result's columns.
template <class Body>
void for_each_block(const op::Matmul& op, int thread, int threads, const Body& body) {
  const auto [first, last] = share_of(op.out.cols, 32, thread, threads);
  for (int64_t at = first; at < last; at += kOutputsAtOnce) body(at, std::min(kOutputsAtOnce, last - at));
}

void run_by_dots(const op::Matmul& op, int thread, int threads, Workspace own) {
  const Tensor x = own.take(DType::kF32, op.a.rows, op.a.cols);
  const Tensor sums = own.take(DType::kF32, op.a.rows, kOutputsAtOnce);
  HWY_DYNAMIC_DISPATCH(arrange_features)(x, op.a);
  for_each_block(op, thread, threads, [&](int64_t first, int64_t count) {
    HWY_DYNAMIC_DISPATCH(dot_rows)(sums, x, op.b.row_range(first, count));
    HWY_DYNAMIC_DISPATCH(store_sums)(op, first, sums.col_range(0, count), false);
  });
}

// It computes the transpose, in which the tokens are the operand that is packed.
void run_flipped(const op::Matmul& op, int thread, int threads, Multiplier& multiplier, Workspace own) {
  const Tensor x = own.take(op.a.dtype, round_up(op.a.rows, 16), op.a.cols);
  const Tensor sums = own.take(DType::kF32, kOutputsAtOnce, x.rows);
  run(op::Copy{x.first_rows(op.a.rows), op.a});
  if (x.rows > op.a.rows) run(op::Zero{x.row_range(op.a.rows, x.rows - op.a.rows)});
  const auto block_at = [&](int64_t first, int64_t count) {
    return op::Matmul{.out = sums.first_rows(count), .a = op.b.row_range(first, count), .b = x, .transpose_b = true};
  };
  if constexpr (avx512::kIsCompiled) {
    if (x.dtype == DType::kBF16 && suits_packed_matmul(op) &&
        avx512::kPanelCols * x.first_rows(1).bytes() <= own.bytes()) {
      const Tensor panels = avx512::packed(x, own);
      return for_each_block(op, thread, threads, [&](int64_t first, int64_t count) {
        const op::Matmul block = block_at(first, count);
        avx512::multiply_streamed(block.out, block.a, panels);
        HWY_DYNAMIC_DISPATCH(store_sums)(op, first, block.out, true);
      });
    }
  }
  const Multiplier::Packing* packing = nullptr;
  bool is_first = true;
  for_each_block(op, thread, threads, [&](int64_t first, int64_t count) {
    const op::Matmul block = block_at(first, count);
    if (std::exchange(is_first, false)) packing = multiplier.pack(block, own);
    packing != nullptr ? multiplier.run_packed(block, *packing, own) : multiplier.run(block, own);
    HWY_DYNAMIC_DISPATCH(store_sums)(op, first, block.out, true);
  });
}

}  // namespace

bool run_if_few_rows(const op::Matmul& op, std::span<Multiplier> per_thread, Workspace workspace) {
  if (op.transpose_a || !op.transpose_b || op.out.rows > kMostTokens || op.b.size() < kLeastWeights ||
      op.depth() % kDepthMultiple != 0 || !op.b.dense())
    return false;
  const bool by_dots = op.out.rows <= kMostDotTokens;
  const int64_t copied = by_dots ? 4 * op.a.size() : round_up(op.a.rows, 16) * op.a.row_range(0, 1).bytes();
  if (copied > workspace.bytes() / thread_count() / 3 || (!by_dots && is_widened(op))) return false;
  on_each_thread([&](int thread, int threads) {
    const Workspace own = workspace.part(thread, threads);
    by_dots ? run_by_dots(op, thread, threads, own) : run_flipped(op, thread, threads, per_thread[thread], own);
  });
  return true;
}

}  // namespace trireme::cpu
#endif
