#include <algorithm>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/dequantize.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// A shuffle of bytes looks 16 codes up at once, in the values' low bytes and in their high ones. Returns how many it
// did.
HWY_INLINE int64_t look_up_whole_vectors(uint16_t* out, const uint8_t* codes, int64_t count, const uint16_t* values) {
  const hn::Full128<uint8_t> bytes;
  const auto* table = reinterpret_cast<const uint8_t*>(values);
  const auto lows = hn::ConcatEven(bytes, hn::LoadU(bytes, table + 16), hn::LoadU(bytes, table));
  const auto highs = hn::ConcatOdd(bytes, hn::LoadU(bytes, table + 16), hn::LoadU(bytes, table));
  const auto put = [&](uint16_t* to, hn::Vec<decltype(bytes)> indices) TRIREME_VECTOR {
    const auto low = hn::TableLookupBytes(lows, indices);
    const auto high = hn::TableLookupBytes(highs, indices);
    hn::StoreU(hn::InterleaveLower(bytes, low, high), bytes, reinterpret_cast<uint8_t*>(to));
    hn::StoreU(hn::InterleaveUpper(bytes, low, high), bytes, reinterpret_cast<uint8_t*>(to + 8));
  };
  int64_t done = 0;
  for (; done + 32 <= count; done += 32) {
    const auto pairs = hn::LoadU(bytes, codes + done / 2);
    const auto even = hn::And(pairs, hn::Set(bytes, 15));
    const auto odd = hn::ShiftRight<4>(pairs);
    put(out + done, hn::InterleaveLower(bytes, even, odd));
    put(out + done + 16, hn::InterleaveUpper(bytes, even, odd));
  }
  return done;
}
#endif

// A run's 16 values are worked out once, and then only looked up. `Element` has the bits of one.
template <class Element>
HWY_INLINE void expand_nibbles(const op::Dequantize& op, int64_t r, const uint8_t* codes, int64_t first, int64_t last,
                               float scale) {
  constexpr int64_t kLevels = 16;
  HWY_ALIGN Element values[kLevels];
  const Row table(Tensor{.address = reinterpret_cast<uintptr_t>(values), .dtype = op.out.dtype}, 0);
  for (int64_t i = 0; i < kLevels; i += lanes())
    table.store({i, lanes(), true}, hn::Mul(hn::LoadU(Floats(), op.levels.row<float>(0) + i), splat(scale)));
  auto* out = op.out.row<Element>(r);
  int64_t c = first;
  if (c % 2 == 1) out[c++] = values[codes[first / 2] >> 4];
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(Element) == 2) c += look_up_whole_vectors(out + c, codes + c / 2, last - c, values);
#endif
  for (; c + 1 < last; c += 2) {
    const uint8_t pair = codes[c >> 1];
    out[c] = values[pair & 15];
    out[c + 1] = values[pair >> 4];
  }
  if (c < last) out[c] = values[codes[c / 2] & 15];
}

HWY_INLINE void expand_bytes(const op::Dequantize& op, int64_t r, const uint8_t* codes, int64_t first, int64_t last,
                             float scale) {
  const Row out(op.out, r);
  const float* levels = op.levels.row<float>(0);
  for_chunks(first, last, [&](Chunk c) TRIREME_VECTOR {
    HWY_ALIGN float values[hn::MaxLanes(Floats())] = {};
    for (int64_t i = 0; i < c.count; ++i) values[i] = levels[codes[c.offset + i]];
    out.store(c, hn::Mul(hn::Load(Floats(), values), splat(scale)));
  });
}

void dequantize_rows(const op::Dequantize& op, int64_t first_row, int64_t last_row) {
  const RowFormat format = op.format;
  const int64_t cols = op.out.cols;
  const int64_t blocks_byte = 4 * format.blocks_word(cols);
  const int64_t codes_byte = 4 * format.codes_word(cols);
  for (int64_t r = first_row; r < last_row; ++r) {
    const auto* numbers = op.rows.row<float>(r);
    const auto* bytes = op.rows.row<uint8_t>(r);
    const int64_t phase = op.rows.row<int32_t>(r)[RowFormat::kPhaseWord];
    for (int64_t first = 0, last = 0; first < cols; first = last) {
      last = std::min(cols, ((phase + first) | (format.run() - 1)) + 1 - phase);
      const float of_block = format.block_shift > 0
                                 ? op.block_levels.row<float>(0)[bytes[blocks_byte + format.block_of(phase, first)]]
                                 : 1;
      const float of_span = format.span_shift > 0 ? numbers[RowFormat::kSpansWord + format.span_of(phase, first)] : 1;
      const float scale = std::fma(of_block, of_span, numbers[RowFormat::kOffsetWord]);
      if (format.bits == 8) {
        expand_bytes(op, r, bytes + codes_byte, first, last, scale);
      } else if (op.out.dtype == DType::kBF16) {
        expand_nibbles<uint16_t>(op, r, bytes + codes_byte, first, last, scale);
      } else {
        expand_nibbles<float>(op, r, bytes + codes_byte, first, last, scale);
      }
    }
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(dequantize_rows);

void run(const op::Dequantize& op) {
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(dequantize_rows)(op, first, last);
  });
}

}  // namespace trireme::cpu
#endif
