#include "device/cpu/tiles.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/tiles.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// Compiles `body` for each dtype. A tile's rows are so short that a Row's own branch would be much of their time.
template <class Body>
HWY_INLINE void with_known_dtype(Tensor t, const Body& body) {
  if (t.dtype == DType::kBF16) return body(t);
  t.dtype = DType::kF32;
  body(t);
}

void zero_margins(const Tensor& out, const Tensor& in) {
  const int64_t element = size_of(out.dtype);
  for (int64_t r = in.cols < out.cols ? 0 : in.rows; r < out.rows; ++r) {
    const int64_t cols = r < in.rows ? in.cols : 0;
    std::memset(out.row(r) + cols * element, 0, (out.cols - cols) * element);
  }
}

template <bool kOnlyScales>
HWY_INLINE void mix_each_row(const Mix& op, const Tensor& to, const Tensor& from) {
  const bool masks = !kOnlyScales && op.mask;
  const bool adds = !kOnlyScales && op.addend;
  for (int64_t r = 0; r < std::min(from.rows, to.rows); ++r) {
    const Row out(to, r);
    const Row in(from, r);
    const Row mask(op.mask, r);
    const Row addend(op.addend, r);
    const Vector factor = splat(op.factors != nullptr ? op.factors[r] : 1);
    for_chunks(0, from.cols, [&](Chunk c) TRIREME_VECTOR {
      const Vector value = hn::Mul(in.load(c), masks ? hn::Mul(mask.load(c), factor) : factor);
      out.store(c, adds ? hn::Add(value, addend.load(c)) : value);
    });
  }
}

void mix_rows(const Mix& given) {
  const Mix op = given;  // no store can change a copy, so it stays in registers
  zero_margins(op.out, op.in);
  with_known_dtype(op.out, [&](const Tensor& out) TRIREME_VECTOR {
    with_known_dtype(op.in, [&](const Tensor& in) TRIREME_VECTOR {
      op.mask || op.addend ? mix_each_row<false>(op, out, in) : mix_each_row<true>(op, out, in);
    });
  });
}

void dot_each_row(float* dots, const Tensor& a, const Tensor& b) {
  for (int64_t r = 0; r < a.rows; ++r) {
    const Row of_a(a, r);
    const Row of_b(b, r);
    Vector sum = splat(0);
    for_chunks(0, a.cols, [&](Chunk c) TRIREME_VECTOR { sum = hn::MulAdd(of_a.load(c), of_b.load(c), sum); });
    dots[r] = sum_of(sum);
  }
}

void row_maxima(float* maxima, const Tensor& in) {
  for (int64_t r = 0; r < in.rows; ++r) {
    const float* row = in.row<float>(r);
    Vector max = splat(-kInfinity);
    for (int64_t c = 0; c < in.cols; c += lanes()) max = hn::Max(max, hn::LoadU(Floats(), row + c));
    maxima[r] = max_of(max);
  }
}

void exponentiate_rows(const Tensor& values, const float* shifts, float floor) {
  const int64_t cols = values.cols;
  for (int64_t r = 0; r < values.rows; ++r) {
    auto* row = values.row<float>(r);
    const Vector shift = splat(shifts[r]);
    for (int64_t c = 0; c < cols; c += lanes())
      hn::StoreU(hn::Add(exp_of(hn::Sub(hn::LoadU(Floats(), row + c), shift)), splat(floor)), Floats(), row + c);
  }
}

void differentiate_rows(const Tensor& gradient, const Tensor& values, float floor) {
  const int64_t cols = values.cols;
  for (int64_t r = 0; r < values.rows; ++r) {
    auto* row = gradient.row<float>(r);
    const float* results = values.row<float>(r);
    for (int64_t c = 0; c < cols; c += lanes()) {
      const Vector slope = hn::Sub(hn::LoadU(Floats(), results + c), splat(floor));
      hn::StoreU(hn::Mul(hn::LoadU(Floats(), row + c), slope), Floats(), row + c);
    }
  }
}

// Each sum is split in two floats, so that the difference of two large ones keeps its digits. Decays below e^-30 become
// 0, since products of a few would be subnormal, which is slow.
void write_decays(const Tensor& out, const double* sums) {
  float high[64];
  float low[64];
  for (int64_t i = 0; i < out.cols; ++i) {
    high[i] = static_cast<float>(sums[i]);
    low[i] = static_cast<float>(sums[i] - high[i]);
  }
  const Row highs(host_tensor(high, DType::kF32, 1, out.cols), 0);
  const Row lows(host_tensor(low, DType::kF32, 1, out.cols), 0);
  for (int64_t i = 0; i < out.rows; ++i) {
    const Row decays(out, i);
    for_chunks(0, out.cols, [&](Chunk c) TRIREME_VECTOR {
      if (c.offset > i) return decays.store(c, splat(0));
      const Vector exponent = hn::Add(hn::Sub(splat(high[i]), highs.load(c)), hn::Sub(splat(low[i]), lows.load(c)));
      decays.store(c,
                   keep_first(i + 1 - c.offset, hn::IfThenZeroElse(hn::Lt(exponent, splat(-30)), exp_of(exponent)), 0));
    });
  }
}

// Row i of the inverse is e_i less the rows above it, each times its entry of `lower`.
void substitute_forward(const Tensor& out, const Tensor& lower) {
  for (int64_t i = 0; i < out.rows; ++i) {
    const float* factors = lower.row<float>(i);
    const auto less = [&](Vector sum, int64_t m, int64_t col) TRIREME_VECTOR {
      return hn::NegMulAdd(splat(factors[m]), hn::LoadU(Floats(), out.row<float>(m) + col), sum);
    };
    for (int64_t col = 0; col < out.cols; col += lanes()) {
      // Two sums, so that one need not wait for the other.
      Vector even = splat(0);
      Vector odd = splat(0);
      int64_t m = col;
      for (; m + 1 < i; m += 2) {
        even = less(even, m, col);
        odd = less(odd, m + 1, col);
      }
      hn::StoreU(hn::Add(m < i ? less(even, m, col) : even, odd), Floats(), out.row<float>(i) + col);
    }
    out.row<float>(i)[i] = 1;
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(mix_rows);
HWY_EXPORT(dot_each_row);
HWY_EXPORT(row_maxima);
HWY_EXPORT(exponentiate_rows);
HWY_EXPORT(differentiate_rows);
HWY_EXPORT(write_decays);
HWY_EXPORT(substitute_forward);

void mix(const Mix& op) { HWY_DYNAMIC_DISPATCH(mix_rows)(op); }
void dot_rows(float* dots, const Tensor& a, const Tensor& b) { HWY_DYNAMIC_DISPATCH(dot_each_row)(dots, a, b); }
void find_row_maxima(float* maxima, const Tensor& in) { HWY_DYNAMIC_DISPATCH(row_maxima)(maxima, in); }

void exponentiate(const Tensor& values, const float* shifts, float floor) {
  HWY_DYNAMIC_DISPATCH(exponentiate_rows)(values, shifts, floor);
}

void differentiate_exponentials(const Tensor& gradient, const Tensor& values, float floor) {
  HWY_DYNAMIC_DISPATCH(differentiate_rows)(gradient, values, floor);
}

void fill_with_decays(const Tensor& out, const double* sums) { HWY_DYNAMIC_DISPATCH(write_decays)(out, sums); }
void invert_unit_lower(const Tensor& out, const Tensor& lower) { HWY_DYNAMIC_DISPATCH(substitute_forward)(out, lower); }

}  // namespace trireme::cpu
#endif
