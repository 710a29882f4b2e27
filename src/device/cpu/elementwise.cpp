// Rotary positions and SwiGLU.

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
    for (int64_t head = 0; head < op.heads.cols; head += 2 * half) {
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

// A NaN may be lost to the clamp, but both callers multiply by x again.
HWY_INLINE Vector sigmoid_of(Vector x) {
  return hn::Div(splat(1), hn::Add(splat(1), exp_of(hn::Min(hn::Neg(x), splat(60)))));
}

void swiglu_rows(const op::SwiGlu& op, int64_t first, int64_t last) {
  const int64_t width = op.out.cols;
  for (int64_t t = first; t < last; ++t) {
    const Row gates(op.gate_up, t);
    const Row ups(op.gate_up, t, width);
    const Row out(op.out, t);
    for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
      const Vector gate = gates.load(c);
      out.store(c, hn::Mul(hn::Mul(gate, ups.load(c)), sigmoid_of(gate)));
    });
  }
}

void swiglu_backward_rows(const op::SwiGluBackward& op, int64_t first, int64_t last) {
  const int64_t width = op.d_out.cols;
  for (int64_t t = first; t < last; ++t) {
    const Row gates(op.gate_up, t);
    const Row ups(op.gate_up, t, width);
    const Row d_gates(op.d_gate_up, t);
    const Row d_ups(op.d_gate_up, t, width);
    const Row d_out(op.d_out, t);
    for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
      const Vector gate = gates.load(c);
      const Vector sigmoid = sigmoid_of(gate);
      const Vector scaled = hn::Mul(d_out.load(c), sigmoid);
      const Vector slope = hn::MulAdd(gate, hn::Sub(splat(1), sigmoid), splat(1));
      d_gates.store(c, hn::Mul(hn::Mul(scaled, ups.load(c)), slope));
      d_ups.store(c, hn::Mul(scaled, gate));
    });
  }
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(rope_rows);
HWY_EXPORT(swiglu_rows);
HWY_EXPORT(swiglu_backward_rows);
HWY_EXPORT(target_name);

void run(const op::Rope& op) {
  parallel_for(op.heads.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(rope_rows)(op, first, last);
  });
}

void run(const op::SwiGlu& op) {
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(swiglu_rows)(op, first, last);
  });
}

void run(const op::SwiGluBackward& op) {
  parallel_for(op.d_out.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(swiglu_backward_rows)(op, first, last);
  });
}

const char* vector_instructions() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace trireme::cpu
#endif
