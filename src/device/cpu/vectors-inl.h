// What the vector kernels share. Highway includes this once per instruction set, hence the toggling guard.
#if defined(TRIREME_DEVICE_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRIREME_DEVICE_CPU_VECTORS_INL_H
#undef TRIREME_DEVICE_CPU_VECTORS_INL_H
#else
#define TRIREME_DEVICE_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>

#include "base/tensor.h"
#include "device/drop_mask.h"

// Marks a lambda that holds vector code.
#undef TRIREME_VECTOR
#define TRIREME_VECTOR HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using HalfWords = hn::Rebind<uint16_t, Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
static const bool kHasAvx512Bf16 = __builtin_cpu_supports("avx512bf16");
#endif

HWY_INLINE int64_t lanes() { return static_cast<int64_t>(hn::Lanes(Floats())); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE float sum_of(Vector v) { return hn::GetLane(hn::SumOfLanes(Floats(), v)); }
HWY_INLINE float max_of(Vector v) { return hn::GetLane(hn::MaxOfLanes(Floats(), v)); }

// One vector's worth of a row, or what is left at its end.
struct Chunk {
  int64_t offset;
  int64_t count;
  bool whole;
};

// `body` is inlined twice, so the main loop holds no trace of the remainder.
template <class Body>
HWY_INLINE void for_chunks(int64_t first, int64_t last, const Body& body) {
  int64_t offset = first;
  for (; offset + lanes() <= last; offset += lanes()) body(Chunk{offset, lanes(), true});
  if (offset < last) body(Chunk{offset, last - offset, false});
}

// `v` with `fill` in the lanes from `count` on.
HWY_INLINE Vector keep_first(int64_t count, Vector v, float fill) {
  return hn::IfThenElse(hn::FirstN(Floats(), count), v, splat(fill));
}
HWY_INLINE Vector pad(Chunk chunk, Vector v, float fill) { return chunk.whole ? v : keep_first(chunk.count, v, fill); }

// A row of fp32 or bf16, loaded and stored as fp32. The dtype is a branch, not a template parameter: it is
// always predicted, and a kernel with five tensors would otherwise be compiled 32 times.
class Row {
 public:
  HWY_INLINE Row(const Tensor& tensor, int64_t row, int64_t first_col = 0)
      : data_(tensor.row(row) + first_col * size_of(tensor.dtype)), bf16_(tensor.dtype == DType::kBF16) {}

  // Lanes past the chunk's end are zero.
  HWY_INLINE Vector load(Chunk chunk) const {
    if (chunk.whole) return load_from(data_, chunk.offset);
    HWY_ALIGN float padded[hn::MaxLanes(Floats())] = {};
    std::memcpy(padded, data_ + chunk.offset * element_bytes(), chunk.count * element_bytes());
    return load_from(padded, 0);
  }

  HWY_INLINE void store(Chunk chunk, Vector v) const {
    if (chunk.whole) return store_to(data_, chunk.offset, v);
    HWY_ALIGN float padded[hn::MaxLanes(Floats())];
    store_to(padded, 0, v);
    std::memcpy(data_ + chunk.offset * element_bytes(), padded, chunk.count * element_bytes());
  }

  HWY_INLINE void add(Chunk chunk, Vector v) const { store(chunk, hn::Add(load(chunk), v)); }

  HWY_INLINE float get(int64_t col) const { return hn::GetLane(load({col, 1, false})); }
  HWY_INLINE void set(int64_t col, float value) const { store({col, 1, false}, splat(value)); }

 private:
  HWY_INLINE int64_t element_bytes() const { return bf16_ ? 2 : 4; }

  HWY_INLINE Vector load_from(const void* data, int64_t offset) const {
    if (!bf16_) return hn::LoadU(Floats(), static_cast<const float*>(data) + offset);
    const auto halves = hn::LoadU(HalfWords(), static_cast<const uint16_t*>(data) + offset);
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
  }

  // Rounds as BFloat16::from does; Highway 1.0's own conversion truncates.
  HWY_INLINE void store_to(void* data, int64_t offset, Vector v) const {
    if (!bf16_) return hn::StoreU(v, Floats(), static_cast<float*>(data) + offset);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    // This instruction is in none of Highway's targets. Unlike the rest, it flushes subnormals.
    if (kHasAvx512Bf16) {
      hn::Vec<HalfWords> halves;
      asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(v.raw));
      return hn::StoreU(halves, HalfWords(), static_cast<uint16_t*>(data) + offset);
    }
#endif
    const auto bits = hn::BitCast(Words(), v);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(Words(), 0x7fff)), odd));
    const auto kept = hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(v)), hn::Set(Words(), 0x7fc0), rounded);
    hn::StoreU(hn::TruncateTo(HalfWords(), kept), HalfWords(), static_cast<uint16_t*>(data) + offset);
  }

  std::byte* data_;
  bool bf16_;
};

// e^x for x <= 80, within 3e-7. Unlike Highway's Exp it keeps NaN, which the trainer must see, and gives 0 below
// e^-60, so that no later product meets a subnormal.
HWY_INLINE Vector exp_of(Vector x) {
  // Adding 1.5 * 2^23 leaves the nearest integer to x / ln 2 in the low bits.
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), splat(0x1.8p23F));
  const Vector power = hn::Sub(shifted, splat(0x1.8p23F));
  const Vector rest = hn::MulAdd(power, splat(2.12194440e-4F), hn::MulAdd(power, splat(-0.693359375F), x));
  Vector series = hn::MulAdd(rest, splat(8.29031e-3F), splat(4.189793e-2F));
  series = hn::MulAdd(rest, series, splat(1.6667636e-1F));
  series = hn::MulAdd(rest, series, splat(4.999915e-1F));
  series = hn::MulAdd(rest, series, splat(9.999997e-1F));
  series = hn::MulAdd(rest, series, splat(1.0F));
  const auto exponent = hn::ShiftLeft<23>(hn::Add(hn::BitCast(Words(), shifted), hn::Set(Words(), 127)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60.0F)), hn::Mul(series, hn::BitCast(Floats(), exponent)));
}

// Within 1e-6 of the result. Near 0, where the exponential form cancels, it is the Taylor series.
HWY_INLINE Vector tanh_of(Vector x) {
  const Vector square = hn::Mul(x, x);
  Vector series = hn::MulAdd(square, splat(-1382.0F / 155925), splat(62.0F / 2835));
  series = hn::MulAdd(square, series, splat(-17.0F / 315));
  series = hn::MulAdd(square, series, splat(2.0F / 15));
  series = hn::MulAdd(square, series, splat(-1.0F / 3));
  const Vector near_zero = hn::MulAdd(hn::Mul(x, square), series, x);
  const Vector decay = exp_of(hn::Mul(hn::Abs(x), splat(-2)));
  const Vector far = hn::CopySign(hn::Div(hn::Sub(splat(1), decay), hn::Add(splat(1), decay)), x);
  return hn::IfThenElse(hn::Lt(square, splat(0.16F)), near_zero, far);
}

// The slope of tanh where its value is `tanh`; 0 beyond 1, as for a masked score or a value that was rounded up.
HWY_INLINE Vector slope_of_tanh(Vector tanh) { return hn::Max(hn::NegMulAdd(tanh, tanh, splat(1)), splat(0)); }

// `scramble` of the indices from `first_index` on.
HWY_INLINE hn::Vec<Words> scramble_from(int64_t first_index, uint32_t key) {
  const Words words;
  const auto spread = hn::Add(hn::Mul(hn::Iota(words, 0), hn::Set(words, kScrambleSpread)),
                              hn::Set(words, static_cast<uint32_t>(first_index) * kScrambleSpread));
  auto x = hn::Xor(spread, hn::Set(words, key));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, kScrambleMix1));
  return hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, kScrambleMix2));
}

// A row whose bf16 values are rounded as Dither says, where element i has the logical index i + `shift`.
class DitheredRow : public Row {
 public:
  HWY_INLINE DitheredRow(const Tensor& tensor, uint32_t key, int64_t shift, int64_t row = 0)
      : Row(tensor, row), dithered_(tensor.dtype == DType::kBF16), key_(key), shift_(shift) {}

  // Returns the value as stored.
  HWY_INLINE Vector store_dithered(Chunk chunk, Vector v) const {
    if (dithered_) {
      const Words words;
      const auto x = scramble_from(chunk.offset + shift_, key_);
      const auto cut = hn::And(hn::Add(hn::BitCast(words, v), hn::ShiftRight<16>(x)), hn::Set(words, 0xffff0000U));
      v = hn::IfThenElse(hn::IsNaN(v), v, hn::BitCast(Floats(), cut));
    }
    store(chunk, v);
    return v;
  }

 private:
  bool dithered_;
  uint32_t key_;
  int64_t shift_;
};

// What dropout does to one row, whose first column is the logical feature `first_feature`.
class DropRow {
 public:
  HWY_INLINE DropRow(const DropMask& mask, int64_t row, int64_t head, int64_t first_feature)
      : drops_(mask),
        key_(drops_ ? mask.row_key(mask.tokens.row<int32_t>(0)[row], head) : 0),
        threshold_(static_cast<int32_t>(mask.threshold())),
        gain_(mask.gain()),
        first_feature_(first_feature) {}

  // The gain or 0, per lane.
  HWY_INLINE Vector factors(Chunk chunk) const {
    if (!drops_) return splat(1);
    const hn::RebindToSigned<Floats> integers;
    const auto draws = hn::BitCast(integers, hn::ShiftRight<1>(scramble_from(first_feature_ + chunk.offset, key_)));
    return hn::IfThenZeroElse(hn::RebindMask(Floats(), hn::Lt(draws, hn::Set(integers, threshold_))), splat(gain_));
  }

 private:
  bool drops_;
  uint32_t key_;
  int32_t threshold_;
  float gain_;
  int64_t first_feature_;
};

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
