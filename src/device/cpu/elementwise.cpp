// Rotary positions, scaling and dropout.

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

void rope_rows(const op::Rope& op, int64_t first, int64_t last) {
  const int64_t half = op.table.cols / 2;
  const Vector direction = splat(op.backward ? -1.0F : 1.0F);
  for (int64_t t = first; t < last; ++t) {
    const int64_t position = op.positions.row<int32_t>(0)[t];
    const Row cosines(op.table, position);
    const Row sines(op.table, position, half);
    for (int64_t head = 0; head < op.heads.cols; head += op.head_size) {
      const Row xs(op.heads, t, head);
      const Row ys(op.heads, t, head + half);
      for_chunks(0, half, [&](Chunk c) TRIREME_VECTOR {
        const Vector x = xs.load(c);
        const Vector y = ys.load(c);
        const Vector cosine = cosines.load(c);
        const Vector sine = hn::Mul(sines.load(c), direction);
        xs.store(c, hn::NegMulAdd(y, sine, hn::Mul(x, cosine)));
        ys.store(c, hn::MulAdd(x, sine, hn::Mul(y, cosine)));
      });
    }
  }
}

void scale_rows(const op::Scale& op, int64_t first, int64_t last) {
  const Vector factor = splat(op.factor * (op.by ? Row(op.by, 0).get(0) : 1));
  for (int64_t t = first; t < last; ++t) {
    const Row in(op.in, t);
    const Row out(op.out, t);
    for_chunks(0, op.in.cols, [&](Chunk c) TRIREME_VECTOR { out.store(c, hn::Mul(in.load(c), factor)); });
  }
}

void dropout_rows(const op::Dropout& op, int64_t first, int64_t last) {
  for (int64_t t = first; t < last; ++t) {
    const Row in(op.in, t);
    const Row out(op.out, t);
    const DropRow dropout(op.mask, t, 0, op.first_feature);
    for_chunks(0, op.in.cols, [&](Chunk c) TRIREME_VECTOR { out.store(c, hn::Mul(in.load(c), dropout.factors(c))); });
  }
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(rope_rows);
HWY_EXPORT(scale_rows);
HWY_EXPORT(dropout_rows);
HWY_EXPORT(target_name);

void run(const op::Rope& op) {
  parallel_for(op.heads.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(rope_rows)(op, first, last);
  });
}

void run(const op::Scale& op) {
  parallel_for(op.in.rows, 1, [&](int64_t first, int64_t last) { HWY_DYNAMIC_DISPATCH(scale_rows)(op, first, last); });
}

void run(const op::Dropout& op) {
  parallel_for(op.in.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(dropout_rows)(op, first, last);
  });
}

const char* vector_instructions() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace trireme::cpu
#endif
