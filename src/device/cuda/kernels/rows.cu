// Sums of rows, and looking rows up by index.

#include "device/cuda/kernels/rows.cuh"

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

// Adds the packs of `t` in the columns of `at` and the rows row_of(first), ..., row_of(end - 1), in that order.
template <class Form, class RowOf>
TRIREME_DEVICE void add_rows(Pack& total, const Form& t, Spot at, int64_t first, int64_t end, const RowOf& row_of) {
  constexpr int kInFlight = 4;
#pragma unroll 1
  for (; first < end; first += kInFlight) {
    Bits bits[kInFlight];
    TRIREME_EACH(i, kInFlight) bits[i] = first + i < end ? fetch(t, at.in_row(row_of(first + i))) : Bits{};
    TRIREME_EACH(i, kInFlight) total += unpack(t, bits[i]);
  }
}

constexpr int kStripCols = kLanes * kPack;
constexpr int kWarps = kThreads / kLanes;

// Row p of `sums` gets the sum of part p of the rows of `in`. A block takes one part of one strip of columns.
struct PartSums {
  Tensor sums;
  Tensor in;
  bool accumulate;
};

template <class In>
__global__ void __launch_bounds__(kThreads) sum_parts(const __grid_constant__ PartSums work) {
  const int64_t strips = divide_up(work.in.cols, kStripCols);
  const Spot at = spot(blockIdx.x / strips, blockIdx.x % strips * kStripCols + lane_in_warp() * kPack, work.in.cols);
  const int64_t share = divide_up(work.in.rows, work.sums.rows * kWarps);
  const int64_t first = (at.row * kWarps + warp_in_block()) * share;
  Pack total{};
  add_rows(total, as<In>(work.in), at, first, smaller(first + share, work.in.rows), [](int64_t row) { return row; });

  Pack* of_thread = shared<Pack>();
  of_thread[thread_in_block()] = total;
  __syncthreads();
  if (warp_in_block() > 0) return;
  for (int warp = 1; warp < kWarps; ++warp) total += of_thread[warp * kLanes + lane_in_warp()];
  if (work.accumulate) total += load(work.sums, at);
  store(work.sums, at, total);
}

void start_sums(const PartSums& work, const Queue& queue) {
  const int64_t blocks = work.sums.rows * divide_up(work.in.cols, kStripCols);
  with_signature<Signature<BF16>, Signature<F32>>({{work.in}}, [&]<class In>(Signature<In>) {
    start(sum_parts<In>, blocks, kThreads, kThreads * sizeof(Pack), queue, work);
  });
}

struct Gather {
  op::GatherRows op;

  TRIREME_DEVICE void operator()(Spot at) const {
    const int64_t row = index_at(op.indices, at.row) - op.first_index;
    const Bits before = op.accumulate ? fetch(op.out, at) : Bits{};
    Pack found = row >= 0 && row < op.table.rows ? load(op.table, at.in_row(row)) : Pack{};
    store(op.out, at, found += unpack(op.out, before));
  }
};

// ScatterAddRows sorts the rows by index, so that one thread can add up a run of equal indices without atomics. A long
// run, such as that of a token type, would keep it busy for milliseconds: so the windows of kWindow sorted rows that
// lie inside a run are summed first, all at once.
constexpr int64_t kWindow = 64;
constexpr int64_t kMostSorted = op::ScatterAddRows::kRowsAtOnce;  // the sort compares every pair

struct Sorted {
  int32_t row;
  int32_t run_end;  // for the first of a run; else 0
};

struct Scatter {
  op::ScatterAddRows op;
  uintptr_t sorted;  // Sorted[N]
  Tensor windows;    // [N / kWindow, C]
  bool is_dithered;
  uint32_t dither_key;

  TRIREME_DEVICE const Sorted& place(int64_t i) const { return global<Sorted>(sorted)[i]; }
  TRIREME_DEVICE int32_t index(int64_t i) const { return index_at(op.indices, place(i).row); }
  TRIREME_DEVICE void add_sorted(Pack& total, Spot at, int64_t first, int64_t end) const {
    add_rows(total, op.in, at, first, end, [this](int64_t i) { return place(i).row; });
  }
};

// A warp finds one row's place by counting those that come before it.
__global__ void __launch_bounds__(kThreads) sort_rows(const __grid_constant__ Scatter work) {
  const auto rows = static_cast<int>(work.op.in.rows);
  const auto row = static_cast<int>(thread_in_grid() / kLanes);
  if (row >= rows) return;
  const int32_t own = index_at(work.op.indices, row);
  int lower = 0;
  int equal = 0;
  int equal_and_earlier = 0;
  for (int other = lane_in_warp(); other < rows; other += kLanes) {
    const int32_t index = index_at(work.op.indices, other);
    lower += index < own ? 1 : 0;
    equal += index == own ? 1 : 0;
    equal_and_earlier += index == own && other < row ? 1 : 0;
  }
  lower = across_lanes<Sum>(lower);
  equal = across_lanes<Sum>(equal);
  equal_and_earlier = across_lanes<Sum>(equal_and_earlier);
  if (lane_in_warp() > 0) return;
  global<Sorted>(work.sorted)[lower + equal_and_earlier] = {row, equal_and_earlier == 0 ? lower + equal : 0};
}

struct SumWindows {
  Scatter work;

  TRIREME_DEVICE void operator()(Spot at) const {
    const int64_t first = at.row * kWindow;
    if (work.index(first) != work.index(first + kWindow - 1)) return;
    Pack total{};
    work.add_sorted(total, at, first, first + kWindow);
    store(work.windows, at, total);
  }
};

struct AddRuns {
  Scatter work;

  TRIREME_DEVICE void operator()(Spot at) const {
    const int64_t end = work.place(at.row).run_end;
    const int64_t index = work.index(at.row);
    const int64_t row = index - work.op.first_index;
    if (end == 0 || row < 0 || row >= work.op.table.rows || index == work.op.skipped_index) return;
    const int64_t windows_begin = smaller(round_up(at.row, kWindow), end);
    const int64_t windows_end = larger(windows_begin, end / kWindow * kWindow);
    Pack total = load(work.op.table, at.in_row(row));
    work.add_sorted(total, at, at.row, windows_begin);
    add_rows(total, work.windows, at, windows_begin / kWindow, windows_end / kWindow, [](int64_t i) { return i; });
    work.add_sorted(total, at, windows_end, end);
    if (work.is_dithered) {
      uint32_t logical[kPack];
      TRIREME_EACH(i, kPack) logical[i] = static_cast<uint32_t>(index * work.op.in.cols + at.col) + i;
      total = dithered(total, logical, work.dither_key);
    }
    store(work.op.table, at.in_row(row), total);
  }
};

}  // namespace

void launch(const op::SumRows& op, const Queue& queue) {
  constexpr int64_t kMostParts = 128;
  constexpr int64_t kFewestRows = 64;  // of a part
  const int64_t room = kSumRowsBytes / static_cast<int64_t>(sizeof(float)) / round_up(op.in.cols + 1, kPack);
  const int64_t parts = smaller(smaller(kMostParts, room), op.in.rows / kFewestRows);
  if (parts <= 1) return start_sums({op.sum, op.in, true}, queue);
  const Tensor sums = matrix_at(queue.workspace, parts, op.in.cols);
  start_sums({sums, op.in, false}, queue);
  start_sums({op.sum, sums, true}, queue);
}

void launch(const op::GatherRows& op, const Queue& queue) {
  for_each_pack(op.out.rows, op.out.cols, queue, Gather{op});
}

void launch(const op::ScatterAddRows& op, const Queue& queue) {
  constexpr int64_t kSortedBytes = kMostSorted * sizeof(Sorted);
  const int64_t cols = op.in.cols;
  const int64_t windows = (kWorkspaceBytes - kSortedBytes) / (round_up(cols + 1, kPack) * size_of(DType::kF32));
  const int64_t most = smaller(kMostSorted, windows * kWindow + kWindow - 1);
  for (int64_t first = 0; first < op.in.rows; first += most) {
    const int64_t rows = smaller(most, op.in.rows - first);
    Scatter work{op, queue.workspace, matrix_at(queue.workspace + kSortedBytes, rows / kWindow, cols), op.is_dithered(),
                 Dither{op.dither_key.value_or(0)}.key_of(first / most)};
    work.op.in.address = address_of(op.in, first, 0);
    work.op.in.rows = rows;
    work.op.indices.address = address_of(op.indices, 0, first);
    start(sort_rows, divide_up(rows, kWarps), kThreads, 0, queue, work);
    for_each_pack(work.windows.rows, cols, queue, SumWindows{work});
    for_each_pack(rows, cols, queue, AddRuns{work});
  }
}

}  // namespace trireme::cuda::kernels
