// The experts' matmuls. A block makes one square tile of one expert's result, and finds its rows from the borders in
// device memory. Aligned bf16 goes through the tensor cores, with the next tiles arriving while it works on the last.

#include "device/cuda/kernels/fragments.cuh"
#include "device/cuda/kernels/runs.cuh"

namespace trireme::cuda::kernels {
namespace {

constexpr int kSide = 128;
constexpr int kDepth = 64;
constexpr int kWarpRows = 64;
constexpr int kWarpCols = 32;
static_assert(kSide / kWarpRows * (kSide / kWarpCols) * kLanes == kThreads);

// Part of an operand, as it lies in memory, with zeros around it.
struct Operand {
  TRIREME_DEVICE int64_t source_row(int row) const {
    return given(from->tokens) ? index_at(from->tokens, first_row + row) : first_row + row;
  }
  TRIREME_DEVICE float operator()(int row, int col) const {
    return row < rows && col < cols ? element_at(from->values, source_row(row), first_col + col) : 0;
  }

  const op::SortedRows* from;
  int64_t first_row;
  int rows;
  int first_col;
  int cols;
};

// A block's work. An operand is "deep" if its rows are the depth.
struct Product {
  Operand a;
  Operand b;
  int rows;  // of the tile; 0 for none
  int cols;
  int depth;
  int64_t out_row;
  int out_col;
  int64_t bias_col;
};

struct Result {
  Tensor out;
  Tensor bias;
  bool accumulate;
  float scale;
  int across;  // tiles
};

template <bool kTranspose>
struct RowsByWeights {
  static constexpr bool kDeepA = false;
  static constexpr bool kDeepB = !kTranspose;

  TRIREME_DEVICE Product product() const {
    const RunSlot slot(starts, kSide, static_cast<int>(blockIdx.x) / result.across);
    const int col = static_cast<int>(blockIdx.x) % result.across * kSide;
    const int rows = slot.empty() ? 0 : smaller(kSide, slot.length - slot.first);
    const int cols = smaller(kSide, static_cast<int>(result.out.cols) - col);
    const auto depth = static_cast<int>(in.values.cols);
    const int64_t first_output = slot.run * result.out.cols + col;
    Operand b{&weights, first_output, cols, 0, depth};  // nvcc 13.0 crashes on a conditional expression here
    if constexpr (!kTranspose) b = {&weights, static_cast<int64_t>(slot.run) * depth, depth, col, cols};
    return {{&in, slot.origin + slot.first, rows, 0, depth},
            b,
            rows,
            cols,
            depth,
            slot.origin + slot.first,
            col,
            first_output};
  }

  Result result;
  op::SortedRows in;
  op::SortedRows weights;
  Tensor starts;
};

struct WeightGradient {
  static constexpr bool kDeepA = true;
  static constexpr bool kDeepB = true;

  TRIREME_DEVICE Product product() const {
    const int tile = static_cast<int>(blockIdx.x) % (down * result.across);
    const int expert = static_cast<int>(blockIdx.x) / (down * result.across);
    const int row = tile / result.across * kSide;
    const int col = tile % result.across * kSide;
    const int rows = smaller(kSide, static_cast<int>(d_out.values.cols) - row);
    const int cols = smaller(kSide, static_cast<int>(in.values.cols) - col);
    const int first = index_at(starts, expert);
    const int depth = index_at(starts, expert + 1) - first;
    return {{&d_out, first, depth, row, rows},
            {&in, first, depth, col, cols},
            depth == 0 && result.accumulate ? 0 : rows,
            cols,
            depth,
            expert * d_out.values.cols + row,
            col,
            0};
  }

  Result result;
  op::SortedRows d_out;
  op::SortedRows in;
  Tensor starts;
  int down;  // tiles
};

// An operand's tile in shared memory. The padding makes eight rows start in different banks.
template <bool kDeep>
struct Staged {
  static constexpr int kRows = kDeep ? kDepth : kSide;
  static constexpr int kCols = kDeep ? kSide : kDepth;
  static constexpr int kStride = kCols + kPack;

  static TRIREME_DEVICE void read(uint16_t* tile, const Operand& operand, int deep) {
    constexpr int kPacks = kCols / kPack;
    const Tensor& values = operand.from->values;
    const int col = thread_in_block() % kPacks * kPack;
    const int source_col = kDeep ? col : deep + col;
    TRIREME_EACH(i, kRows * kPacks / kThreads) {
      const int row = thread_in_block() / kPacks + i * (kThreads / kPacks);
      const int source_row = kDeep ? deep + row : row;
      const bool present = source_row < operand.rows && source_col < operand.cols;
      const int64_t offset =
          present ? operand.source_row(source_row) * values.stride + operand.first_col + source_col : 0;
      copy_async(reinterpret_cast<uint4*>(tile + row * kStride + col), values.address + offset * sizeof(uint16_t),
                 present);
    }
  }

  // The four 8 x 8 matrices of a square of 16, from `side` and `deep` on. A's go down first, and B's along the depth.
  template <bool kIsA>
  static TRIREME_DEVICE void load(uint32_t (&to)[4], const uint16_t* tile, int side, int deep) {
    const int lane = lane_in_warp();
    side += (kIsA ? lane / 8 % 2 : lane / 16) * 8;
    deep += (kIsA ? lane / 16 : lane / 8 % 2) * 8;
    if constexpr (kDeep) {
      load_transposed_matrices(to, tile + (deep + lane % 8) * kStride + side);
    } else {
      load_matrices(to, tile + (side + lane % 8) * kStride + deep);
    }
  }
};

constexpr int kTileElements = kSide * (kDepth + kPack);
constexpr int kSharedBytes = 4 * kTileElements * sizeof(uint16_t);
constexpr int kResultStride = kSide + kPack;
static_assert(kSide * kResultStride * sizeof(float) <= kSharedBytes);

TRIREME_DEVICE void finish(const Result& result, const Product& product, Spot in_tile, const Pack& sums) {
  const Spot at = in_tile.in_row(product.out_row + in_tile.row).shifted(product.out_col);
  Pack pack = load(result.bias, in_tile.in_row(0).shifted(product.bias_col));
  if (result.accumulate) pack += load(result.out, at);
  TRIREME_EACH(i, kPack) pack[i] += result.scale * sums[i];
  store(result.out, at, pack);
}

template <class Work>
__global__ void __launch_bounds__(kThreads, 2) multiply_aligned(const __grid_constant__ Work work) {
  using A = Staged<Work::kDeepA>;
  using B = Staged<Work::kDeepB>;
  using Sums = Fragments<kWarpRows, kWarpCols>;
  const Product product = work.product();
  if (product.rows == 0) return;
  const int warp_row = warp_in_block() / (kSide / kWarpCols) * kWarpRows;
  const int warp_col = warp_in_block() % (kSide / kWarpCols) * kWarpCols;
  const auto tile_of = [](int stage, int operand) {
    return shared<uint16_t>() + (2 * stage + operand) * kTileElements;
  };
  const auto read = [&](int stage, int deep) {
    if (deep >= product.depth) return;
    A::read(tile_of(stage, 0), product.a, deep);
    B::read(tile_of(stage, 1), product.b, deep);
  };

  Sums sums{};
  read(0, 0);
#pragma unroll 1
  for (int deep = 0, stage = 0; deep < product.depth; deep += kDepth, stage ^= 1) {
    wait_for_copies();
    __syncthreads();
    read(stage ^ 1, deep + kDepth);
    if (warp_row >= product.rows || warp_col >= product.cols) continue;
    TRIREME_EACH(k, kDepth / 16) {
      if (deep + 16 * k >= product.depth) continue;
      uint32_t b[kWarpCols / 16][4];
      TRIREME_EACH(n, kWarpCols / 16) B::template load<false>(b[n], tile_of(stage, 1), warp_col + 16 * n, 16 * k);
      TRIREME_EACH(m, kWarpRows / 16) {
        uint32_t a[4];
        A::template load<true>(a, tile_of(stage, 0), warp_row + 16 * m, 16 * k);
        TRIREME_EACH(n, kWarpCols / 8) multiply_add(sums.tiles[m][n], a, b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]);
      }
    }
  }

  // The sums go through shared memory, so that rows leave in whole packs.
  __syncthreads();
  float* own = shared<float>() + (warp_row + thread_row()) * kResultStride + warp_col + thread_col();
  TRIREME_EACH(r, Sums::kOwnRows) {
    TRIREME_EACH(c, Sums::kOwnCols) own[row_offset(r) * kResultStride + col_offset(c)] = sums(r, c);
  }
  __syncthreads();
#pragma unroll 1
  for (int i = thread_in_block(); i < product.rows * (kSide / kPack); i += kThreads) {
    const Spot at = spot(i / (kSide / kPack), i % (kSide / kPack) * kPack, product.cols);
    Pack pack;
    TRIREME_EACH(j, kPack) pack[j] = shared<float>()[at.row * kResultStride + at.col + j];
    finish(work.result, product, at, pack);
  }
}

// For fp32 and for odd sizes, without tensor cores.
template <class Work>
__global__ void __launch_bounds__(kThreads, 2) multiply_plainly(const __grid_constant__ Work work) {
  const Product product = work.product();
  for_each_warp_tile<false>(product.rows, product.cols, [&](WarpTile<false> tile) {
    tile.add_product(
        product.depth, [&](int i, int k) { return Work::kDeepA ? product.a(k, i) : product.a(i, k); },
        [&](int k, int j) { return Work::kDeepB ? product.b(k, j) : product.b(j, k); });
    tile.each([&](int i, int j, float sum) {
      if (i < product.rows && j < product.cols) finish(work.result, product, {i, j, 1}, {{sum}});
    });
  });
}

template <class Work>
void start_tiles(const Work& work, int64_t tiles_down, const Tensor& a, const Tensor& b, const Queue& queue) {
  const int64_t blocks = tiles_down * work.result.across;
  if (BF16::suits(a) && BF16::suits(b))
    return start(multiply_aligned<Work>, blocks, kThreads, kSharedBytes, queue, work);
  start(multiply_plainly<Work>, blocks, kThreads, 0, queue, work);
}

int tiles_for(int64_t size) { return static_cast<int>(divide_up(size, kSide)); }

}  // namespace

void launch(const op::ExpertMatmul& op, const Queue& queue) {
  const Result result{op.out, op.bias, op.accumulate, op.scale, tiles_for(op.out.cols)};
  const int64_t slots = count_slots(op.groups.starts, op.out.rows, kSide);
  if (op.transpose)
    return start_tiles(RowsByWeights<true>{result, op.in, {op.weights}, op.groups.starts}, slots, op.in.values,
                       op.weights, queue);
  start_tiles(RowsByWeights<false>{result, op.in, {op.weights}, op.groups.starts}, slots, op.in.values, op.weights,
              queue);
}

void launch(const op::ExpertWeightGradient& op, const Queue& queue) {
  const WeightGradient work{{op.d_weights, {}, op.accumulate, 1, tiles_for(op.d_weights.cols)},
                            op.d_out,
                            op.in,
                            op.groups.starts,
                            tiles_for(op.d_out.values.cols)};
  start_tiles(work, op.groups.experts() * work.down, op.d_out.values, op.in.values, queue);
}

}  // namespace trireme::cuda::kernels
