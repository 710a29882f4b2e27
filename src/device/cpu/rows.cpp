// Ops that move or add whole rows.

#include <algorithm>
#include <cstring>

#include "base/threads.h"
#include "device/cpu/kernels.h"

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

void sum_columns(const op::SumRows& op, int64_t first, int64_t last) {
  const Row sum(op.sum, 0);
  for (int64_t r = 0; r < op.in.rows; ++r) {
    const Row in(op.in, r);
    for_chunks(first, last, [&](Chunk c) TRIREME_VECTOR { sum.add(c, in.load(c)); });
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(copy_block);
HWY_EXPORT(add_block);
HWY_EXPORT(sum_columns);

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
  // Threads split the columns, so that repeated indices need no atomics and add up in order.
  parallel_for(op.in.cols, kColumnGrain, [&](int64_t first, int64_t last) {
    for (int64_t r = 0; r < op.in.rows; ++r) {
      const int64_t index = op.indices.row<int32_t>(0)[r];
      const int64_t row = index - op.first_index;
      if (row < 0 || row >= op.table.rows || index == op.skipped_index) continue;
      const Tensor sum = op.table.row_range(row, 1).col_range(first, last - first);
      HWY_DYNAMIC_DISPATCH(add_block)({sum, sum, op.in.row_range(r, 1).col_range(first, last - first)});
    }
  });
}

}  // namespace trireme::cpu
#endif
