// The experts' matmuls. A task is a block of one expert's result, whose operand is gathered into the thread's cache.
// For oneDNN its rows are padded, so that few shapes occur. Which thread takes a task does not change its bits.

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/threads.h"
#include "device/cpu/packed_matmul.h"
#include "device/cpu/tiled_ops.h"
#include "device/cpu/tiles.h"

namespace trireme::cpu {
namespace {

constexpr int64_t kPadding = 16;
constexpr int64_t kMostRows = 512;
constexpr int64_t kTileBytes = 768 << 10;  // three tiles and oneDNN's scratch share a thread's workspace

// The most rows of `cols` elements that a tile holds, in whole multiples of the padding.
int64_t rows_that_fit(int64_t cols, DType dtype) {
  return std::max(kPadding, kTileBytes / (cols * size_of(dtype)) / kPadding * kPadding);
}

struct Block {
  int64_t first;
  int64_t count;
};

Block block_at(int64_t first, int64_t size, int64_t end) { return {first, std::min(size, end - first)}; }

Tensor gather(const op::SortedRows& from, Block rows, Block cols, bool takes_any_shape, Workspace& workspace) {
  const Tensor& values = from.values;
  if (takes_any_shape && !from.tokens)
    return values.row_range(rows.first, rows.count).col_range(cols.first, cols.count);
  // Decoding has a row or two for an expert, which padding would multiply.
  const int64_t padded = takes_any_shape || rows.count <= 2 ? rows.count : round_up(rows.count, kPadding);
  const Tensor tile = workspace.take(values.dtype, padded, cols.count);
  const int64_t element = size_of(values.dtype);
  for (int64_t i = 0; i < rows.count; ++i) {
    const int64_t row = from.tokens ? from.tokens.row<int32_t>(0)[rows.first + i] : rows.first + i;
    std::memcpy(tile.row(i), values.row(row) + cols.first * element, cols.count * element);
  }
  mix({.out = tile.row_range(rows.count, tile.rows - rows.count)});
  return tile;
}

// Calls body(is_mine, multiplier, workspace) on each thread. The body lists all tasks, and asks is_mine() for each.
template <class Body>
void share_tasks(std::span<Multiplier> per_thread, Workspace workspace, const Body& body) {
  std::atomic<int64_t> next = 0;
  on_each_thread([&](int thread, int threads) {
    int64_t seen = 0;
    int64_t mine = -1;
    const auto is_mine = [&] {
      if (mine < seen) mine = next++;
      return seen++ == mine;
    };
    body(is_mine, per_thread[thread], workspace.part(thread, threads));
  });
}

void multiply_block(const op::ExpertMatmul& op, int64_t expert, Block rows, Block cols, Multiplier& multiplier,
                    Workspace workspace) {
  const int64_t depth = op.in.values.cols;
  const Tensor out = op.out.row_range(rows.first, rows.count).col_range(cols.first, cols.count);
  const bool is_direct = suits_packed_matmul({.out = out, .a = op.in.values, .b = op.weights});
  const Tensor a = gather(op.in, rows, {0, depth}, is_direct, workspace);
  const Tensor result = is_direct ? out : workspace.take(out.dtype, a.rows, out.cols);
  const int64_t first_output = expert * op.out.cols + cols.first;
  if (op.accumulate && !is_direct) mix({result, out});
  multiplier.run({.out = result,
                  .a = a,
                  .b = op.transpose ? op.weights.row_range(first_output, cols.count)
                                    : op.weights.row_range(expert * depth, depth).col_range(cols.first, cols.count),
                  .transpose_b = op.transpose,
                  .accumulate = op.accumulate,
                  .bias = op.bias ? op.bias.col_range(first_output, cols.count) : Tensor{},
                  .scale = op.scale},
                 workspace);
  if (!is_direct) mix({out, result.first_rows(rows.count)});
}

// `outputs` are rows of the expert's gradient.
void differentiate_block(const op::ExpertWeightGradient& op, int64_t expert, Block outputs, Multiplier& multiplier,
                         Workspace workspace) {
  const int32_t* starts = op.groups.starts.row<int32_t>(0);
  const int64_t inputs = op.in.values.cols;
  const Tensor out = op.d_weights.row_range(expert * op.d_out.values.cols + outputs.first, outputs.count);
  // A bf16 gradient is rounded once, however many blocks of rows add to it.
  const Tensor sum = out.dtype == DType::kF32 ? out : workspace.take(DType::kF32, out.rows, out.cols);
  if (op.accumulate && sum.address != out.address) mix({sum, out});
  const int64_t most = std::min(kMostRows, rows_that_fit(std::max(inputs, outputs.count), op.in.values.dtype));
  const int64_t step = even_part(starts[expert + 1] - starts[expert], most, kPadding);
  const bool is_direct =
      suits_packed_matmul({.out = sum, .a = op.d_out.values, .b = op.in.values, .transpose_a = true});
  bool has_terms = op.accumulate;
  for (int64_t first = starts[expert]; first < starts[expert + 1]; first += step, has_terms = true) {
    Workspace rest = workspace;
    const Block rows = block_at(first, step, starts[expert + 1]);
    const Tensor a = gather(op.d_out, rows, outputs, is_direct, rest);
    const Tensor b = gather(op.in, rows, {0, inputs}, is_direct, rest);
    multiplier.run({.out = sum, .a = a, .b = b, .transpose_a = true, .accumulate = has_terms}, rest);
  }
  if (!has_terms || sum.address != out.address) mix({out, has_terms ? sum : Tensor{}});
}

}  // namespace

void run(const op::ExpertMatmul& op, std::span<Multiplier> per_thread, Workspace workspace) {
  const int32_t* starts = op.groups.starts.row<int32_t>(0);
  const int64_t most_rows = std::min(kMostRows, rows_that_fit(op.in.values.cols, op.out.dtype));
  const int64_t col_step = even_part(op.out.cols, rows_that_fit(most_rows, op.out.dtype), kPadding);
  share_tasks(per_thread, workspace, [&](const auto& is_mine, Multiplier& multiplier, Workspace own) {
    for (int64_t e = 0; e < op.groups.experts(); ++e) {
      const int64_t step = even_part(starts[e + 1] - starts[e], most_rows, kPadding);
      for (int64_t row = starts[e]; row < starts[e + 1]; row += step) {
        for (int64_t col = 0; col < op.out.cols; col += col_step) {
          if (is_mine())
            multiply_block(op, e, block_at(row, step, starts[e + 1]), block_at(col, col_step, op.out.cols), multiplier,
                           own);
        }
      }
    }
  });
}

void run(const op::ExpertWeightGradient& op, std::span<Multiplier> per_thread, Workspace workspace) {
  const int64_t outputs = op.d_out.values.cols;
  const int64_t step = even_part(outputs, std::min(kMostRows, rows_that_fit(op.in.values.cols, DType::kF32)), kPadding);
  share_tasks(per_thread, workspace, [&](const auto& is_mine, Multiplier& multiplier, Workspace own) {
    for (int64_t e = 0; e < op.groups.experts(); ++e) {
      for (int64_t first = 0; first < outputs; first += step) {
        if (is_mine()) differentiate_block(op, e, block_at(first, step, outputs), multiplier, own);
      }
    }
  });
}

}  // namespace trireme::cpu
