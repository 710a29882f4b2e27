// RMSNorm and LayerNorm, with the residual sum fused in.

#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// The mean over `size` columns of term(chunk).
template <class Term>
HWY_INLINE float mean_of(int64_t size, const Term& term) {
  Vector sums = splat(0);
  for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR { sums = hn::Add(sums, pad(c, term(c), 0)); });
  return sum_of(sums) / static_cast<float>(size);
}

HWY_INLINE Vector centre_of(const Row& x, int64_t size, bool centred) {
  return splat(centred ? mean_of(size, [&](Chunk c) TRIREME_VECTOR { return x.load(c); }) : 0);
}

HWY_INLINE void norm_stretch(const op::Norm& op, int64_t t, int64_t stretch) {
  const int64_t size = op.weight.cols;
  const Row x(op.addend ? op.sum : op.in, t, stretch * size);
  if (op.addend) {
    const Row in(op.in, t, stretch * size);
    const Row addend(op.addend, t, stretch * size);
    for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR { x.store(c, hn::Add(in.load(c), addend.load(c))); });
  }
  const Vector centre = centre_of(x, size, op.centred);
  const float square = mean_of(size, [&](Chunk c) TRIREME_VECTOR {
    const Vector y = hn::Sub(x.load(c), centre);
    return hn::Mul(y, y);
  });
  const float inverse_rms = 1 / std::sqrt(square + op.epsilon);
  op.inverse_rms.row<float>(t)[stretch] = inverse_rms;

  const Row weight(op.weight, 0);
  const Row bias(op.bias, 0);
  const Row out(op.out, t, stretch * size);
  const Row rounded(op.rounded, t, stretch * size);
  const bool has_bias = static_cast<bool>(op.bias);
  const bool has_rounded = static_cast<bool>(op.rounded);
  const Vector offset = splat(op.weight_offset);
  for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR {
    const Vector normed = hn::Mul(hn::Sub(x.load(c), centre), splat(inverse_rms));
    const Vector result = hn::MulAdd(hn::Add(weight.load(c), offset), normed, has_bias ? bias.load(c) : splat(0));
    out.store(c, result);
    if (has_rounded) rounded.store(c, result);
  });
}

void norm_rows(const op::Norm& op, int64_t first, int64_t last) {
  for (int64_t t = first; t < last; ++t) {
    for (int64_t stretch = 0; stretch < op.inverse_rms.cols; ++stretch) norm_stretch(op, t, stretch);
  }
}

HWY_INLINE void norm_backward_stretch(const op::NormBackward& op, int64_t t, int64_t stretch) {
  const int64_t size = op.weight.cols;
  const Row weight(op.weight, 0);
  const Row d_weight(op.d_weight, 0);
  const Row d_bias(op.d_bias, 0);
  const Row in(op.in, t, stretch * size);
  const Row d_out(op.d_out, t, stretch * size);
  const Row d_in(op.d_in, t, stretch * size);
  const Row d_rounded(op.d_rounded, t, stretch * size);
  const Row rounded(op.rounded, t, stretch * size);
  const bool has_d_rounded = static_cast<bool>(op.d_rounded);
  const bool has_rounded = static_cast<bool>(op.rounded);
  const bool has_d_weight = static_cast<bool>(op.d_weight);
  const bool has_d_bias = static_cast<bool>(op.d_bias);
  const bool accumulate = op.accumulate;
  const Vector inverse_rms = splat(op.inverse_rms.row<float>(t)[stretch]);
  const Vector centre = centre_of(in, size, op.centred);
  const auto normed = [&](Chunk c) TRIREME_VECTOR { return hn::Mul(hn::Sub(in.load(c), centre), inverse_rms); };
  const Vector offset = splat(op.weight_offset);
  const auto gain = [&](Chunk c) TRIREME_VECTOR { return hn::Add(weight.load(c), offset); };
  const auto arriving = [&](Chunk c) TRIREME_VECTOR {
    return has_d_rounded ? hn::Add(d_out.load(c), d_rounded.load(c)) : d_out.load(c);
  };

  Vector sums = splat(0);
  const Vector along = splat(mean_of(size, [&](Chunk c) TRIREME_VECTOR {
    const Vector gradient = arriving(c);
    const Vector product = hn::Mul(gradient, normed(c));
    const Vector factor = gain(c);
    if (has_d_weight) d_weight.add(c, product);
    if (has_d_bias) d_bias.add(c, gradient);
    sums = hn::MulAdd(gradient, factor, sums);
    return hn::Mul(product, factor);
  }));
  const Vector level = splat(op.centred ? sum_of(sums) / static_cast<float>(size) : 0);
  for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR {
    const Vector across = hn::NegMulAdd(normed(c), along, hn::MulSub(arriving(c), gain(c), level));
    const Vector result = hn::MulAdd(across, inverse_rms, accumulate ? d_in.load(c) : splat(0));
    d_in.store(c, result);
    if (has_rounded) rounded.store(c, result);
  });
}

void norm_backward_rows(const op::NormBackward& op, int64_t first, int64_t last) {
  for (int64_t t = first; t < last; ++t) {
    for (int64_t stretch = 0; stretch < op.inverse_rms.cols; ++stretch) norm_backward_stretch(op, t, stretch);
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(norm_rows);
HWY_EXPORT(norm_backward_rows);

void run(const op::Norm& op) {
  parallel_for(op.in.rows, 1, [&](int64_t first, int64_t last) { HWY_DYNAMIC_DISPATCH(norm_rows)(op, first, last); });
}

void run(const op::NormBackward& op, Workspace workspace) {
  // Each thread has a row of its own for the weight's gradient and then the bias's.
  const int64_t size = op.weight.cols;
  const Tensor partials = workspace.take(DType::kF32, thread_count(), 2 * size);
  parallel_for(partials.rows, 1, [&](int64_t first_part, int64_t last_part) {
    for (int64_t part = first_part; part < last_part; ++part) {
      const auto [first, last] = share_of(op.in.rows, 1, part, partials.rows);
      std::memset(partials.row(part), 0, partials.cols * sizeof(float));
      op::NormBackward own = op;
      if (op.d_weight) own.d_weight = partials.row_range(part, 1).col_range(0, size);
      if (op.d_bias) own.d_bias = partials.row_range(part, 1).col_range(size, size);
      HWY_DYNAMIC_DISPATCH(norm_backward_rows)(own, first, last);
    }
  });
  if (op.d_weight) run(op::SumRows{op.d_weight, partials.col_range(0, size)});
  if (op.d_bias) run(op::SumRows{op.d_bias, partials.col_range(size, size)});
}

}  // namespace trireme::cpu
#endif
