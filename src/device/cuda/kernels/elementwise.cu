// The ops in which a pack needs nothing from other threads and hardly any arithmetic.

#include "device/cuda/kernels/dropout.cuh"

namespace trireme::cuda::kernels {
namespace {

// The same bytes in one of the two dtypes that packs know.
Tensor as_floats(Tensor t) {
  if (t.dtype == DType::kF64) {
    t.cols *= 2;
    t.stride *= 2;
  }
  t.dtype = size_of(t.dtype) == 2 ? DType::kBF16 : DType::kF32;
  return t;
}

struct MoveBits {
  Tensor out;
  Tensor in;  // like `out`, or absent for zeros

  TRIREME_DEVICE void operator()(Spot at) const { put(out, at, fetch(in, at)); }
};

struct AddPacks {
  op::Add op;

  TRIREME_DEVICE void operator()(Spot at) const {
    auto [sum, b] = load_both(op.a, at, op.b, at);
    store(op.out, at, sum += b);
  }
};

struct Convert {
  op::Copy op;

  TRIREME_DEVICE void operator()(Spot at) const { store(op.out, at, load(op.in, at)); }
};

struct Drop {
  op::Dropout op;
  Dropper dropper;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits bits = fetch(op.in, at);
    const uint32_t key = dropper.active ? dropper.row_key(index_at(dropper.tokens, at.row), 0) : 0;
    Pack pack = unpack(op.in, bits);
    TRIREME_EACH(i, kPack) pack[i] *= dropper.factor(key, op.first_feature + at.col + i);
    store(op.out, at, pack);
  }
};

// Its spots count the features of the heads' first halves, each half padded to whole packs.
struct Rotate {
  op::Rope op;
  int half;
  int padded_half;

  TRIREME_DEVICE void operator()(Spot padded) const {
    const int head = static_cast<int>(padded.col) / padded_half;
    const Spot pair = spot(index_at(op.positions, padded.row), static_cast<int>(padded.col) % padded_half, half);
    const Spot at = pair.in_row(padded.row).shifted(int64_t{2} * half * head);
    const Bits x_bits = fetch(op.heads, at);
    const Bits y_bits = fetch(op.heads, at.shifted(half));
    const auto [cosines, sines] = load_both(op.table, pair, op.table, pair.shifted(half));
    Pack x = unpack(op.heads, x_bits);
    Pack y = unpack(op.heads, y_bits);
    TRIREME_EACH(i, kPack) {
      const float sine = op.backward ? -sines[i] : sines[i];
      const float turned = x[i] * cosines[i] - y[i] * sine;
      y[i] = y[i] * cosines[i] + x[i] * sine;
      x[i] = turned;
    }
    store(op.heads, at, x);
    store(op.heads, at.shifted(half), y);
  }
};

}  // namespace

void launch(const op::Zero& op, const Queue& queue) {
  const Tensor out = as_floats(op.out);
  for_each_pack(out.rows, out.cols, queue, MoveBits{out, {}});
}

void launch(const op::Copy& op, const Queue& queue) {
  if (op.out.dtype != op.in.dtype) return for_each_pack(op.out.rows, op.out.cols, queue, Convert{op});
  const Tensor out = as_floats(op.out);
  for_each_pack(out.rows, out.cols, queue, MoveBits{out, as_floats(op.in)});
}

void launch(const op::Add& op, const Queue& queue) { for_each_pack(op.out.rows, op.out.cols, queue, AddPacks{op}); }

void launch(const SpreadBias& op, const Queue& queue) {
  Tensor every_row = op.bias;
  every_row.rows = op.out.rows;
  every_row.stride = 0;
  launch(op::Add{op.out, every_row, op.accumulate ? op.out : Tensor{}}, queue);
}

void launch(const op::Dropout& op, const Queue& queue) {
  for_each_pack(op.out.rows, op.out.cols, queue, Drop{op, Dropper(op.mask)});
}

void launch(const op::Rope& op, const Queue& queue) {
  const auto half = static_cast<int>(op.table.cols / 2);
  const auto padded_half = static_cast<int>(round_up(half, kPack));
  for_each_pack(op.heads.rows, op.heads.cols / op.table.cols * padded_half, queue, Rotate{op, half, padded_half});
}

}  // namespace trireme::cuda::kernels
