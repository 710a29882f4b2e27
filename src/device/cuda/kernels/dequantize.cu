#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

// A pack's codes are one word or two, and nearly always share a scale.
template <class Form>
struct Expand {
  TRIREME_DEVICE void operator()(Spot at) const {
    const auto* record = global<uint32_t>(op.rows.address) + at.row * op.rows.stride;
    const int64_t phase = record[RowFormat::kPhaseWord];
    const int bits = op.format.bits;
    const uint32_t* words = record + codes_word + at.col * bits / 32;
    const uint64_t codes = words[0] | (at.count * bits > 32 ? uint64_t{words[1]} << 32 : 0);
    const bool has_one_scale = ((phase + at.col) & (op.format.run() - 1)) + at.count <= op.format.run();
    const float first_scale = scale_at(record, phase, at.col);
    Pack pack{};
    TRIREME_EACH(i, kPack) {
      if (i < at.count) pack[i] = float_at(op.levels, 0, static_cast<int>(codes >> (i * bits)) & ((1 << bits) - 1));
    }
    if (has_one_scale) {
      TRIREME_EACH(i, kPack) pack[i] *= first_scale;
    } else {
#pragma unroll 1
      for (int col = 0; col < at.count; ++col) {
        const float scale = scale_at(record, phase, at.col + col);
        TRIREME_EACH(i, kPack) pack[i] *= i == col ? scale : 1;
      }
    }
    store(as<Form>(op.out), at, pack);
  }

  TRIREME_DEVICE float scale_at(const uint32_t* record, int64_t phase, int64_t col) const {
    const RowFormat& format = op.format;
    const auto* blocks = reinterpret_cast<const uint8_t*>(record + blocks_word);
    return fmaf(format.block_shift > 0 ? float_at(op.block_levels, 0, blocks[format.block_of(phase, col)]) : 1,
                format.span_shift > 0 ? __uint_as_float(record[RowFormat::kSpansWord + format.span_of(phase, col)]) : 1,
                __uint_as_float(record[RowFormat::kOffsetWord]));
  }

  op::Dequantize op;
  int64_t blocks_word = op.format.blocks_word(op.out.cols);
  int64_t codes_word = op.format.codes_word(op.out.cols);
};

}  // namespace

void launch(const op::Dequantize& op, const Queue& queue) {
  with_signature<Signature<BF16>>({{op.out}}, [&]<class Form>(Signature<Form>) {
    for_each_pack(op.out.rows, op.out.cols, queue, Expand<Form>{op});
  });
}

}  // namespace trireme::cuda::kernels
