// Ops that move or add whole rows.

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "base/threads.h"
#include "device/cpu/kernels.h"
#include "device/cpu/scalars.h"
#include "device/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

void copy_block(const op::Copy& op) {
  for (int64_t r = 0; r < op.in.rows; ++r) {
    const Row in(op.in, r);
    const Row out(op.out, r);
    for_chunks(0, op.in.cols, [&](Chunk c) TRIREME_VECTOR { out.store(c, in.load(c)); });
  }
}

void add_block(const op::Add& op) {
  for (int64_t r = 0; r < op.out.rows; ++r) {
    const Row a(op.a, r);
    const Row b(op.b, r);
    const Row out(op.out, r);
    for_chunks(0, op.out.cols, [&](Chunk c) TRIREME_VECTOR { out.store(c, hn::Add(a.load(c), b.load(c))); });
  }
}

// Calls store(chunk, sums) with start(chunk) plus the rows row_of(0), ..., row_of(count - 1) of `in`, added up in fp32,
// for the columns [first, last).
template <class Start, class RowOf, class Store>
HWY_INLINE void add_up(const Start& start, const Tensor& in, int64_t count, const RowOf& row_of, int64_t first,
                       int64_t last, const Store& store) {
  constexpr int64_t kStrip = 2048;
  HWY_ALIGN float room[kStrip];
  const Row sums(host_tensor(room, DType::kF32, 1, kStrip), 0);
  for (int64_t strip = first; strip < last; strip += kStrip) {
    const int64_t end = std::min(last, strip + kStrip);
    const auto in_strip = [&](Chunk c) { return Chunk{c.offset - strip, c.count, c.whole}; };
    for_chunks(strip, end, [&](Chunk c) TRIREME_VECTOR { sums.store(in_strip(c), start(c)); });
    for (int64_t i = 0; i < count; ++i) {
      const Row term(in, row_of(i));
      for_chunks(strip, end, [&](Chunk c) TRIREME_VECTOR { sums.add(in_strip(c), term.load(c)); });
    }
    for_chunks(strip, end, [&](Chunk c) TRIREME_VECTOR { store(c, sums.load(in_strip(c))); });
  }
}

void sum_columns(const op::SumRows& op, int64_t first, int64_t last) {
  const Row sum(op.sum, 0);
  add_up([&](Chunk c) TRIREME_VECTOR { return sum.load(c); }, op.in, op.in.rows, [](int64_t row) { return row; }, first,
         last, [&](Chunk c, Vector v) TRIREME_VECTOR { sum.store(c, v); });
}

void combine_rows(const op::CombineRows& op, int64_t first, int64_t last) {
  for (int64_t t = first; t < last; ++t) {
    std::array<int32_t, op::Route::kMostChosen> rows{};
    const int32_t* all = op.rows.row<int32_t>(t);
    const int64_t count =
        std::copy_if(all, all + op.rows.cols, rows.begin(), [](int32_t row) { return row >= 0; }) - rows.begin();
    const Row out(op.out, t);
    add_up([](Chunk /*c*/) TRIREME_VECTOR { return splat(0); }, op.in, count, [&](int64_t i) { return rows[i]; }, 0,
           op.in.cols, [&](Chunk c, Vector v) TRIREME_VECTOR { out.store(c, v); });
  }
}

// All of `rows` have one index.
void add_run_dithered(const op::ScatterAddRows& op, std::span<const int32_t> rows, uint32_t key, int64_t first,
                      int64_t last) {
  const int64_t index = op.indices.row<int32_t>(0)[rows[0]];
  const DitheredRow sum(op.table, key, index * op.in.cols, index - op.first_index);
  add_up([](Chunk /*c*/) TRIREME_VECTOR { return splat(0); }, op.in, std::ssize(rows),
         [&](int64_t i) { return rows[i]; }, first, last,
         [&](Chunk c, Vector v) TRIREME_VECTOR { sum.store_dithered(c, hn::Add(sum.load(c), v)); });
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(copy_block);
HWY_EXPORT(add_block);
HWY_EXPORT(sum_columns);
HWY_EXPORT(combine_rows);
HWY_EXPORT(add_run_dithered);

namespace {

constexpr int64_t kColumnGrain = 64;  // two threads never write one cache line

// Gives each thread a block of `shape`, as a function that cuts that block out of any tensor of the same shape.
template <class Body>
void for_each_block(const Tensor& shape, const Body& body) {
  constexpr int64_t kElementGrain = 4096;
  const bool by_columns = shape.rows == 1;
  const int64_t grain = by_columns ? kElementGrain : divide_up(kElementGrain, std::max<int64_t>(shape.cols, 1));
  parallel_for(by_columns ? shape.cols : shape.rows, grain, [&](int64_t first, int64_t last) {
    body([&](const Tensor& t) {
      return by_columns ? t.col_range(first, last - first) : t.row_range(first, last - first);
    });
  });
}

void zero_block(const Tensor& out) {
  for (int64_t r = 0; r < out.rows; ++r) std::memset(out.row(r), 0, out.cols * size_of(out.dtype));
}

void copy_or_convert(const Tensor& out, const Tensor& in) {
  if (out.dtype != in.dtype) return HWY_DYNAMIC_DISPATCH(copy_block)({out, in});
  for (int64_t r = 0; r < out.rows; ++r) std::memcpy(out.row(r), in.row(r), out.cols * size_of(out.dtype));
}

bool has_row(const op::ScatterAddRows& op, int64_t index) {
  return index >= op.first_index && index < op.first_index + op.table.rows && index != op.skipped_index;
}

// The `part`-th kRowsAtOnce rows, sorted into runs of one index.
void scatter_dithered(const op::ScatterAddRows& op, int64_t part) {
  constexpr int64_t kAtOnce = op::ScatterAddRows::kRowsAtOnce;
  const int32_t* indices = op.indices.row<int32_t>(0);
  std::array<int32_t, kAtOnce> room;
  size_t count = 0;
  for (int64_t r = part * kAtOnce; r < std::min(op.in.rows, (part + 1) * kAtOnce); ++r) {
    if (has_row(op, indices[r])) room[count++] = static_cast<int32_t>(r);
  }
  const std::span<int32_t> rows(room.data(), count);
  std::ranges::sort(rows, {}, [&](int32_t r) { return std::pair(indices[r], r); });

  const uint32_t key = Dither{*op.dither_key}.key_of(part);
  parallel_for(op.in.cols, kColumnGrain, [&](int64_t first, int64_t last) {
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
      while (end < count && indices[rows[end]] == indices[rows[begin]]) ++end;
      HWY_DYNAMIC_DISPATCH(add_run_dithered)(op, rows.subspan(begin, end - begin), key, first, last);
    }
  });
}

}  // namespace

void run(const op::Zero& op) {
  for_each_block(op.out, [&](const auto& block) { zero_block(block(op.out)); });
}

void run(const op::Copy& op) {
  for_each_block(op.out, [&](const auto& block) { copy_or_convert(block(op.out), block(op.in)); });
}

void run(const op::Add& op) {
  for_each_block(op.out, [&](const auto& block) {
    HWY_DYNAMIC_DISPATCH(add_block)({block(op.out), block(op.a), block(op.b)});
  });
}

void run(const op::SumRows& op) {
  parallel_for(op.in.cols, kColumnGrain, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(sum_columns)(op, first, last);
  });
}

void run(const op::SumProducts& op, Workspace workspace) {
  const std::span sums(workspace.take(DType::kF64, 1, thread_count()).row<double>(0), thread_count());
  std::ranges::fill(sums, 0);
  on_each_thread([&](int thread, int threads) {
    const auto [first, last] = share_of(op.a.rows, 1, thread, threads);
    double sum = 0;
    for (int64_t t = first; t < last; ++t) {
      float dot = 0;
      dot_rows(&dot, op.a.row_range(t, 1), op.b.row_range(t, 1));
      sum += dot;
    }
    sums[thread] = sum;
  });
  add(op.sum, 0, 0, std::accumulate(sums.begin(), sums.end(), 0.0));
}

void run(const op::ExpertBiasGradient& op) {
  const int32_t* starts = op.groups.starts.row<int32_t>(0);
  const int64_t cols = op.d_out.cols;
  parallel_for(op.groups.experts(), 1, [&](int64_t first, int64_t last) {
    for (int64_t e = first; e < last; ++e) {
      const op::SumRows own{op.d_bias.col_range(e * cols, cols),
                            op.d_out.row_range(starts[e], starts[e + 1] - starts[e])};
      HWY_DYNAMIC_DISPATCH(sum_columns)(own, 0, cols);
    }
  });
}

void run(const op::CombineRows& op) {
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(combine_rows)(op, first, last);
  });
}

void run(const op::GatherRows& op) {
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) {
    for (int64_t r = first; r < last; ++r) {
      const int64_t row = op.indices.row<int32_t>(0)[r] - op.first_index;
      const Tensor out = op.out.row_range(r, 1);
      if (row < 0 || row >= op.table.rows) {
        if (!op.accumulate) zero_block(out);
      } else if (op.accumulate) {
        HWY_DYNAMIC_DISPATCH(add_block)({out, out, op.table.row_range(row, 1)});
      } else {
        copy_or_convert(out, op.table.row_range(row, 1));
      }
    }
  });
}

void run(const op::ScatterAddRows& op) {
  if (op.is_dithered()) {
    for (int64_t part = 0; part * op::ScatterAddRows::kRowsAtOnce < op.in.rows; ++part) scatter_dithered(op, part);
    return;
  }
  // Threads split the columns, so that repeated indices need no atomics and add up in order.
  parallel_for(op.in.cols, kColumnGrain, [&](int64_t first, int64_t last) {
    for (int64_t r = 0; r < op.in.rows; ++r) {
      const int64_t index = op.indices.row<int32_t>(0)[r];
      if (!has_row(op, index)) continue;
      const Tensor sum = op.table.row_range(index - op.first_index, 1).col_range(first, last - first);
      HWY_DYNAMIC_DISPATCH(add_block)({sum, sum, op.in.row_range(r, 1).col_range(first, last - first)});
    }
  });
}

}  // namespace trireme::cpu
#endif
