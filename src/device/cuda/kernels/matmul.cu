// The matmul for a shape that cuBLASLt declines. It takes any dtypes and strides, and uses no tensor cores.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

// A block makes a square tile of the result, and each of its threads a square of that.
constexpr int kTile = 64;
constexpr int kSquare = 4;
constexpr int kDepth = 32;  // of the operands' tiles
static_assert(kTile / kSquare * (kTile / kSquare) == kThreads);

// The padding keeps a warp that writes along the depth out of one bank.
using Tile = float[kDepth][kTile + 1];

// Zero outside the tensor, and in an absent one.
TRIREME_DEVICE float element(const Tensor& t, int64_t row, int64_t col) {
  return load(t, {row, col, row < t.rows && col < t.cols ? 1 : 0})[0];
}

// Neighbouring threads read neighbouring elements, whichever way the operand lies.
TRIREME_DEVICE void load_tile(Tile& tile, const Tensor& t, bool rows_are_depth, int64_t first, int64_t deep) {
  for (int i = thread_in_block(); i < kDepth * kTile; i += kThreads) {
    const int k = rows_are_depth ? i / kTile : i % kDepth;
    const int j = rows_are_depth ? i % kTile : i / kDepth;
    tile[k][j] = rows_are_depth ? element(t, deep + k, first + j) : element(t, first + j, deep + k);
  }
}

__global__ void __launch_bounds__(kThreads) multiply(const __grid_constant__ op::Matmul op) {
  Tile& a = shared<Tile>()[0];
  Tile& b = shared<Tile>()[1];
  const int64_t across = divide_up(op.out.cols, kTile);
  const int64_t first_row = blockIdx.x / across * kTile;
  const int64_t first_col = blockIdx.x % across * kTile;
  const int own_row = thread_in_block() / (kTile / kSquare) * kSquare;
  const int own_col = thread_in_block() % (kTile / kSquare) * kSquare;

  float sums[kSquare][kSquare] = {};
  for (int64_t deep = 0; deep < (op.transpose_a ? op.a.rows : op.a.cols); deep += kDepth) {
    load_tile(a, op.a, op.transpose_a, first_row, deep);
    load_tile(b, op.b, !op.transpose_b, first_col, deep);
    __syncthreads();
    for (int k = 0; k < kDepth; ++k) {
      TRIREME_EACH(i, kSquare) { TRIREME_EACH(j, kSquare) sums[i][j] += a[k][own_row + i] * b[k][own_col + j]; }
    }
    __syncthreads();
  }

  TRIREME_EACH(i, kSquare) {
    const int64_t col = first_col + own_col;
    const Spot at = spot(first_row + own_row + i, col, smaller(op.out.cols, col + kSquare));
    if (at.row >= op.out.rows) return;
    Pack result = load(op.bias, at.in_row(0));
    if (op.accumulate) result += load(op.out, at);
    TRIREME_EACH(j, kSquare) result[j] += op.scale * sums[i][j];
    store(op.out, at, result);
  }
}

}  // namespace

void launch(const op::Matmul& op, const Queue& queue) {
  start(multiply, divide_up(op.out.rows, kTile) * divide_up(op.out.cols, kTile), kThreads, 2 * sizeof(Tile), queue, op);
}

}  // namespace trireme::cuda::kernels
