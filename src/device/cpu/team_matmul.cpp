#include "device/cpu/team_matmul.h"

#include <algorithm>
#include <atomic>

#include "base/threads.h"
#include "device/cpu/few_rows_matmul.h"
#include "device/cpu/kernels.h"
#include "device/cpu/packed_matmul.h"
#include "device/cpu/thin_matmul.h"

namespace trireme::cpu {
namespace {

constexpr int64_t kLeastTokensPerThread = 192;
constexpr int64_t kGradientRows = 96;
constexpr int64_t kMostGradientDepth = 2048;  // so that a block's copy fits a thread's workspace

// Reading in order runs at the memory's full speed, which a matmul's scattered tiles do not.
void bring_into_cache(const Tensor& dense) {
  constexpr int64_t kCacheLine = 64;
  const auto* bytes = dense.row<volatile char>(0);
  char seen = 0;
  for (int64_t i = 0; i < dense.bytes(); i += kCacheLine) seen = bytes[i];
  static_cast<void>(seen);
}

// Each thread makes its share of the result's rows. Where those are tokens, it has the same ones in the vector kernels,
// so activations stay in its own cache.
void run_by_shares(const op::Matmul& op, std::span<Multiplier> per_thread, Workspace workspace) {
  on_each_thread([&](int thread, int threads) {
    const auto [first, last] = share_of(op.out.rows, 16, thread, threads);
    op::Matmul part = op;
    part.a = op.transpose_a ? op.a.col_range(first, last - first) : op.a.row_range(first, last - first);
    part.out = op.out.row_range(first, last - first);
    per_thread[thread].run(part, workspace.part(thread, threads));
  });
}

// A weight's gradient comes from main memory, a block of rows at a time, and all blocks share one packed `b`.
// Which thread takes a block does not change its bits.
void run_by_weight_rows(const op::Matmul& op, const Multiplier::Packing& packing, std::span<Multiplier> per_thread,
                        Workspace workspace) {
  const int64_t rows = op.out.rows >= 6 * kGradientRows * thread_count() ? 2 * kGradientRows : kGradientRows;
  std::atomic<int64_t> next = 0;
  on_each_thread([&](int thread, int threads) {
    for (int64_t first = next.fetch_add(rows); first < op.out.rows; first = next.fetch_add(rows)) {
      Workspace own = workspace.part(thread, threads);
      op::Matmul block = op;
      block.out = op.out.row_range(first, std::min(rows, op.out.rows - first));
      block.a = own.take(op.a.dtype, op.a.rows, block.out.rows);
      run(op::Copy{block.a, op.a.col_range(first, block.out.rows)});
      if (op.accumulate) bring_into_cache(block.out);
      per_thread[thread].run_packed(block, packing, own);
    }
  });
}

}  // namespace

void run(const op::Matmul& op, Multiplier& team, std::span<Multiplier> per_thread, Workspace workspace) {
  const bool is_own = suits_packed_matmul(op);
  if ((!is_own || op.transpose_a) && run_if_thin(op, per_thread, workspace)) return;
  if (run_if_few_rows(op, per_thread, workspace)) return;
  if (is_own) return run_packed_matmul_in_team(op, workspace);
  const int64_t threads = thread_count();
  if (!op.transpose_a && op.out.rows >= kLeastTokensPerThread * threads)
    return run_by_shares(op, per_thread, workspace);

  const bool is_weight_gradient = op.transpose_a && op.out.dense();
  if (is_weight_gradient && op.out.rows >= 2 * kGradientRows * threads) {
    if (is_widened(op)) return run_by_shares(op, per_thread, workspace);  // its blocks are too small for a team
    const auto* packing = op.depth() <= kMostGradientDepth ? team.pack(op, workspace) : nullptr;
    if (packing != nullptr) return run_by_weight_rows(op, *packing, per_thread, workspace);
  }
  team.run(op, workspace);
}

}  // namespace trireme::cpu
