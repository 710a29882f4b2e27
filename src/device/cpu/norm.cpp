// RMSNorm, with the residual sum fused in.

#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

void norm_rows(const op::RmsNorm& op, int64_t first, int64_t last) {
  const int64_t width = op.in.cols;
  const Row weight(op.weight, 0);
  for (int64_t t = first; t < last; ++t) {
    const Row x(op.addend ? op.sum : op.in, t);
    if (op.addend) {
      const Row in(op.in, t);
      const Row addend(op.addend, t);
      for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR { x.store(c, hn::Add(in.load(c), addend.load(c))); });
    }
    Vector squares = splat(0);
    for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
      const Vector value = x.load(c);
      squares = hn::MulAdd(value, value, squares);
    });
    const float inverse_rms = 1 / std::sqrt(sum_of(squares) / static_cast<float>(width) + op.epsilon);
    *op.inverse_rms.row<float>(t) = inverse_rms;

    const Row out(op.out, t);
    for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
      out.store(c, hn::Mul(weight.load(c), hn::Mul(x.load(c), splat(inverse_rms))));
    });
  }
}

void norm_backward_rows(const op::RmsNormBackward& op, const Tensor& partial, int64_t first, int64_t last) {
  const int64_t width = op.in.cols;
  const Row weight(op.weight, 0);
  const Row d_weight(partial, 0);
  for (int64_t t = first; t < last; ++t) {
    const Row in(op.in, t);
    const Row d_out(op.d_out, t);
    const Row d_in(op.d_in, t);
    const Vector inverse_rms = splat(*op.inverse_rms.row<float>(t));

    Vector products = splat(0);
    for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
      const Vector product = hn::Mul(d_out.load(c), hn::Mul(in.load(c), inverse_rms));
      d_weight.add(c, product);
      products = hn::MulAdd(product, weight.load(c), products);
    });
    const Vector along = hn::Mul(splat(sum_of(products) / static_cast<float>(width)), inverse_rms);
    for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
      d_in.add(c, hn::Mul(hn::NegMulAdd(in.load(c), along, hn::Mul(d_out.load(c), weight.load(c))), inverse_rms));
    });
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(norm_rows);
HWY_EXPORT(norm_backward_rows);

void run(const op::RmsNorm& op) {
  parallel_for(op.in.rows, 1, [&](int64_t first, int64_t last) { HWY_DYNAMIC_DISPATCH(norm_rows)(op, first, last); });
}

void run(const op::RmsNormBackward& op, Workspace workspace) {
  const Tensor partials = workspace.take(DType::kF32, thread_count(), op.in.cols);
  parallel_for(partials.rows, 1, [&](int64_t first_part, int64_t last_part) {
    for (int64_t part = first_part; part < last_part; ++part) {
      const auto [first, last] = share_of(op.in.rows, 1, part, partials.rows);
      std::memset(partials.row(part), 0, partials.cols * sizeof(float));
      HWY_DYNAMIC_DISPATCH(norm_backward_rows)(op, partials.row_range(part, 1), first, last);
    }
  });
  run(op::SumRows{op.d_weight, partials});
}

}  // namespace trireme::cpu
#endif
