#include "device/cpu/thin_matmul.h"

#include <algorithm>

#include "base/threads.h"
#include "device/cpu/kernels.h"

namespace trireme::cpu {
namespace {

constexpr int64_t kHighestRank = 64;
constexpr int64_t kGrain = 32;
constexpr int64_t kBlockBytes = 256 << 10;  // stays in a core's own cache

// oneDNN's best code wants dense operands. The copy costs little, since it is what brings a block into the cache.
Tensor dense(const Tensor& t, Workspace& workspace) {
  if (t.dense()) return t;
  const Tensor copy = workspace.take(t.dtype, t.rows, t.cols);
  run(op::Copy{copy, t});
  return copy;
}

// Calls body(first, count, multiplier, workspace) for blocks of each thread's share of [0, count).
template <class Body>
void for_each_block(int64_t count, int64_t block, std::span<Multiplier> per_thread, Workspace workspace,
                    const Body& body) {
  on_each_thread([&](int thread, int threads) {
    const auto [first, last] = share_of(count, kGrain, thread, threads);
    for (int64_t at = first; at < last; at += block) {
      body(at, std::min(block, last - at), per_thread[thread], workspace.part(thread, threads));
    }
  });
}

void run_by_tokens(const op::Matmul& op, int64_t block, std::span<Multiplier> per_thread, Workspace workspace) {
  for_each_block(op.out.rows, block, per_thread, workspace,
                 [&](int64_t first, int64_t count, Multiplier& multiplier, Workspace own) {
                   const Tensor out = op.out.row_range(first, count);
                   op::Matmul part = op;
                   part.a = dense(op.a.row_range(first, count), own);
                   part.out = dense(out, own);
                   multiplier.run(part, own);
                   if (!out.dense()) run(op::Copy{out, part.out});
                 });
}

// Few columns would leave most of each vector idle, so this computes the transpose.
void run_gradient(const op::Matmul& op, std::span<Multiplier> per_thread, Workspace workspace) {
  constexpr int64_t kRows = 256;
  const int64_t most_tokens = kBlockBytes / kRows / size_of(op.a.dtype);
  for_each_block(op.out.rows, kRows, per_thread, workspace,
                 [&](int64_t first, int64_t count, Multiplier& multiplier, Workspace own) {
                   const Tensor flipped = own.take(DType::kF32, op.out.cols, count);
                   for (int64_t token = 0; token < op.depth(); token += most_tokens) {
                     const int64_t tokens = std::min(most_tokens, op.depth() - token);
                     Workspace rest = own;
                     const Tensor thin = dense(op.b.row_range(token, tokens), rest);
                     const Tensor wide = dense(op.a.row_range(token, tokens).col_range(first, count), rest);
                     multiplier.run(
                         {.out = flipped, .a = thin, .b = wide, .transpose_a = true, .accumulate = token > 0}, rest);
                   }
                   const Tensor out = op.out.row_range(first, count);
                   const Tensor result = own.take(DType::kF32, count, out.cols);
                   op.accumulate ? run(op::Copy{result, out}) : run(op::Zero{result});
                   for (int64_t row = 0; row < count; ++row) {
                     auto* sums = result.row<float>(row);
                     const auto* terms = flipped.row<float>(0) + row;
                     for (int64_t col = 0; col < op.out.cols; ++col) sums[col] += op.scale * terms[col * count];
                   }
                   run(op::Copy{out, result});
                 });
}

}  // namespace

bool run_if_thin(const op::Matmul& op, std::span<Multiplier> per_thread, Workspace workspace) {
  if (op.transpose_a) {
    if (op.transpose_b || op.bias || op.out.cols > kHighestRank) return false;
    run_gradient(op, per_thread, workspace);
    return true;
  }
  if (std::min(op.out.cols, op.depth()) > kHighestRank || (op.a.dense() && op.out.dense())) return false;
  const int64_t row_bytes = op.a.row_range(0, 1).bytes() + op.out.row_range(0, 1).bytes();
  if (row_bytes * kGrain > workspace.bytes() / thread_count() / 2) return false;
  run_by_tokens(op, round_up(divide_up(kBlockBytes, row_bytes), kGrain), per_thread, workspace);
  return true;
}

}  // namespace trireme::cpu
