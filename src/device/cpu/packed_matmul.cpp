#include "device/cpu/packed_matmul.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>

#include "base/threads.h"
#include "device/cpu/avx2_panels.h"
#include "device/cpu/avx512_panels.h"
#include "device/cpu/matmul.h"

namespace trireme::cpu {
namespace {

constexpr int64_t kTransposedRows = 96;  // at a time; whole tiles, and whole lines of `a`
constexpr int64_t kMostRows = 1026;
constexpr int64_t kMostSummedCols = 768;
constexpr int kMostHelped = 8;  // blocks that a thread looks at, its own among them; each look costs a cache miss
constexpr int64_t kCachedValues = 1 << 15;  // so small a matrix is a tile that the caller has just made
constexpr int64_t kDepthGrain = 32;         // whole lines in either dtype

const PanelKernel* kernel_for([[maybe_unused]] DType dtype) {
#ifdef __x86_64__
  static const bool has_bf16 =
      bf16_matrix_units() != nullptr && std::string_view(bf16_matrix_units()) == "AVX-512 BF16";
  static const bool ends_at_avx2 = may_use_avx2() && !may_use_avx512();
  if (dtype == DType::kBF16 && has_bf16) return &avx512::kKernel;
  if (dtype == DType::kF32 && ends_at_avx2) return &avx2::kKernel;
#endif
  return nullptr;
}

// How many of a matmul's strips have been taken, and finished.
struct alignas(64) Progress {
  std::atomic<int64_t> taken = 0;
  std::atomic<int64_t> finished = 0;
};

// One packed block of `b`, and all that is multiplied with it.
struct Step {
  op::Matmul op;  // with no `out` if the step lies past an edge
  Tensor addend;
  bool transposes_a = false;  // for the later steps of its depth too
};

// A matmul as a list of steps, each cut into strips of rows that any thread may take. A step starts when the one before
// it has ended. From the outside in, they go through rows, groups of columns, the depth, and a group's columns.
class Strips {
 public:
  // What the threads share lies in the workspace of the one that owns the matmul.
  Strips(const op::Matmul& op, Workspace owners)
      : op_(op), kernel_(*kernel_for(op.a.dtype)), depth_step_(even_part(op.depth(), kernel_.most_depth, kDepthGrain)) {
    const int64_t size = size_of(op.a.dtype);
    const int64_t panel = kernel_.panel_cols;
    const bool needs_sums = depth_step_ < op.depth() && op.out.dtype != DType::kF32;
    const int64_t cols = needs_sums ? even_part(op.out.cols, kMostSummedCols, panel) : op.out.cols;
    col_step_ = even_part(cols, kernel_.block_bytes / size / depth_step_ / panel * panel, panel);
    group_cols_ = round_up(cols, col_step_);
    strip_rows_ = round_up(divide_up(kernel_.strip_work, depth_step_ * col_step_), kTileRows);

    take_panels(owners);
    // One line more, since rows that lie a power of two apart would share a few sets of the cache.
    const int64_t transposed_cols = op.transpose_a ? depth_step_ + kLine / size : 0;
    const int64_t row_bytes = 1 + (needs_sums ? 4 * group_cols_ : 0) + size * transposed_cols;
    row_step_ = even_part(op.out.rows, std::min(owners.bytes() / row_bytes - 32, kMostRows), kTileRows);
    if (needs_sums) sums_ = owners.take(DType::kF32, row_step_, group_cols_);
    if (op.transpose_a) transposed_a_ = owners.take(op.a.dtype, round_up(row_step_, 16), transposed_cols);
    in_step_ = divide_up(row_step_, strip_rows_);
  }

  int64_t count() const { return divide_up(op_.out.rows, row_step_) * groups() * depths() * in_group() * in_step_; }

  // Takes strips until none is left.
  void work(Progress& progress, Workspace own) const {
    auto [panels, next_panels] = take_panels(own);
    std::array<Packer, 2> packers;  // of the next step's `b`, and of the next rows of `a`
    Step step;
    for (int64_t strip = 0, index = -2, all = count(); (strip = progress.taken++) < all; ++progress.finished) {
      if (const int64_t last = std::exchange(index, strip / in_step_); index != last) {
        step = step_at(index);
        if (index != last + 1) packers[0] = packer_of(step, next_panels);
        packers[0].finish();
        std::swap(panels, next_panels);
        packers[0] = packer_of(step_at(index + 1), next_panels);
        // Helpers may take much of this step, so the next block is packed in its first quarter.
        packers[0].spread_over(kernel_.tiles(step.op.out.rows, step.op.out.cols) / 4);
        while (progress.finished < index * in_step_) std::this_thread::yield();
      }
      const int64_t row = strip % in_step_ * strip_rows_;
      if (!step.transposes_a) {
        multiply_rows(step, row, strip_rows_, panels, packers);
      } else if (row == 0) {
        transpose_and_multiply(step, panels, packers);
      }
    }
  }

 private:
  int64_t groups() const { return divide_up(op_.out.cols, group_cols_); }
  int64_t depths() const { return divide_up(op_.depth(), depth_step_); }
  int64_t in_group() const { return group_cols_ / col_step_; }

  // Room for a thread's present and next block of `b`. It is the same for all blocks of a matmul's result.
  std::array<Tensor, 2> take_panels(Workspace& workspace) const {
    const int64_t values = kernel_.block_bytes / size_of(op_.a.dtype);
    return {workspace.take(op_.a.dtype, 1, values), workspace.take(op_.a.dtype, 1, values)};
  }

  Step step_at(int64_t index) const {
    const int64_t col_in_group = index % in_group() * col_step_;
    const int64_t deep = index / in_group() % depths() * depth_step_;
    const int64_t col = index / in_group() / depths() % groups() * group_cols_ + col_in_group;
    const int64_t row = index / in_group() / depths() / groups() * row_step_;
    if (row >= op_.out.rows || col >= op_.out.cols) return {};
    op::Matmul part =
        block_of(op_, row, std::min(row_step_, op_.out.rows - row), col, std::min(col_step_, op_.out.cols - col), deep,
                 std::min(depth_step_, op_.depth() - deep));
    const Tensor sums = sums_ ? sums_.first_rows(part.out.rows).col_range(col_in_group, part.out.cols) : part.out;
    const Tensor addend = deep > 0 ? sums : (op_.accumulate ? part.out : Tensor{});
    if (deep + depth_step_ < op_.depth()) part.out = sums;
    return {part, addend, op_.transpose_a && col_in_group == 0};
  }

  bool is_cached() const { return std::max(op_.b.size(), op_.out.size()) <= kCachedValues; }

  Packer packer_of(const Step& step, const Tensor& panels) const {
    return {kernel_, panels, step.op.b, op_.transpose_b ? PackedForm::kPanelsOfTranspose : PackedForm::kPanels,
            !is_cached()};
  }

  void multiply_rows(const Step& step, int64_t row, int64_t most, const Tensor& panels,
                     std::span<Packer> packers) const {
    const op::Matmul& op = step.op;
    if (row >= op.out.rows) return;
    const auto part = [&](const Tensor& t) { return t ? t.row_range(row, std::min(most, op.out.rows - row)) : t; };
    kernel_.multiply({part(op.out), part(op.transpose_a ? transposed_a_.col_range(0, op.depth()) : op.a), panels,
                      part(step.addend), op.bias, op.scale, is_cached() ? 0 : kTileRows},
                     packers);
  }

  // One thread takes this whole step, so that it can transpose each strip while it multiplies the one before.
  void transpose_and_multiply(const Step& step, const Tensor& panels, std::span<Packer, 2> packers) const {
    const Tensor& a = step.op.a;
    const auto transposer = [&](int64_t row) {
      if (row >= a.cols) return Packer();
      const int64_t rows = std::min(kTransposedRows, a.cols - row);
      return Packer(kernel_, transposed_a_.row_range(row, rows), a.col_range(row, rows), PackedForm::kTranspose,
                    !is_cached());
    };
    packers[1] = transposer(0);
    for (int64_t row = 0; row < a.cols; row += kTransposedRows) {
      packers[1].finish();
      packers[1] = transposer(row + kTransposedRows);
      packers[1].spread_over(kernel_.tiles(kTransposedRows, step.op.out.cols));
      multiply_rows(step, row, kTransposedRows, panels, packers);
    }
  }

  op::Matmul op_;
  const PanelKernel& kernel_;
  int64_t depth_step_;
  int64_t col_step_ = 0;
  int64_t group_cols_ = 0;
  int64_t row_step_ = 0;
  int64_t strip_rows_ = 0;
  int64_t in_step_ = 0;  // strips
  Tensor sums_;          // [row_step_, group_cols_] fp32: holds a bf16 result while its depth comes in parts
  Tensor transposed_a_;
};

}  // namespace

bool suits_packed_matmul(const op::Matmul& op) {
  const bool has_half_a_pair = op.a.dtype == DType::kBF16 && !op.transpose_a && op.depth() % 2 != 0;
  return kernel_for(op.a.dtype) != nullptr && op.out.size() > 0 && op.depth() > 0 && !has_half_a_pair;
}

void run_packed_matmul(const op::Matmul& op, Workspace workspace) {
  Progress progress;
  Strips(op, workspace).work(progress, workspace);
}

void run_packed_matmul_in_team(const op::Matmul& op, Workspace workspace) {
  auto* const progress = workspace.take(DType::kI32, thread_count(), sizeof(Progress) / 4).row<Progress>(0);
  std::uninitialized_default_construct_n(progress, thread_count());
  on_each_thread([&](int thread, int threads) {
    const ThreadGrid grid(op.out.rows, op.out.cols, threads);
    for (int turn = 0; turn < std::min(threads, kMostHelped); ++turn) {
      const int owner = (thread + turn) % threads;
      const int64_t row = owner / grid.across * grid.rows;
      const int64_t col = owner % grid.across * grid.cols;
      if (row >= op.out.rows || col >= op.out.cols) continue;
      const Strips strips(block_of(op, row, std::min(grid.rows, op.out.rows - row), col,
                                   std::min(grid.cols, op.out.cols - col), 0, op.depth()),
                          workspace.part(owner, threads));
      // A helper must first pack `b` for itself, which one strip does not repay.
      if (turn > 0 && progress[owner].taken + 1 >= strips.count()) continue;
      strips.work(progress[owner], workspace.part(thread, threads));
    }
  });
}

ThreadGrid::ThreadGrid(int64_t all_rows, int64_t all_cols, int threads) {
  constexpr int64_t kReadCost = 16;  // of an operand's value, in multiply-adds
  constexpr int64_t kLeastCols = 32;
  int64_t least = INT64_MAX;
  for (int parts = 1; parts <= threads; ++parts) {
    const int64_t part_rows = divide_up(all_rows, threads / parts);
    const int64_t part_cols = round_up(divide_up(all_cols, parts), kLeastCols);
    const int64_t cost = part_rows * part_cols + kReadCost * (part_rows + part_cols);
    if (cost < least) std::tie(least, across, rows, cols) = std::tuple(cost, parts, part_rows, part_cols);
  }
}

}  // namespace trireme::cpu
