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

template <class Form>
struct MoveBits {
  Tensor out;
  Tensor in;  // like `out`, or absent for zeros

  TRIREME_DEVICE void operator()(Spot at) const { put(as<Form>(out), at, fetch(as<Form>(in), at)); }
};

void move_bits(const Tensor& out, const Tensor& in, const Queue& queue) {
  with_signature<Signature<BF16>, Signature<F32>>({{out, in}}, [&]<class Form>(Signature<Form>) {
    for_each_pack(out.rows, out.cols, queue, MoveBits<Form>{out, in});
  });
}

template <class Total, class Term>
struct AddPacks {
  op::Add op;

  TRIREME_DEVICE void operator()(Spot at) const {
    auto [sum, b] = load_both(as<Total>(op.a), at, as<Term>(op.b), at);
    store(as<Total>(op.out), at, sum += b);
  }
};

template <class Out, class In>
struct Convert {
  op::Copy op;

  TRIREME_DEVICE void operator()(Spot at) const { store(as<Out>(op.out), at, load(as<In>(op.in), at)); }
};

template <class Out, class In>
struct ScalePacks {
  op::Scale op;

  TRIREME_DEVICE void operator()(Spot at) const {
    Pack pack = load(as<In>(op.in), at);
    const float factor = given(op.by) ? op.factor * element_at(op.by, 0, 0) : op.factor;
    TRIREME_EACH(i, kPack) pack[i] *= factor;
    store(as<Out>(op.out), at, pack);
  }
};

template <class Out, class In>
struct Drop {
  op::Dropout op;
  Dropper dropper;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits bits = fetch(as<In>(op.in), at);
    const uint32_t key = dropper.active ? dropper.row_key(index_at(dropper.tokens, at.row), 0) : 0;
    Pack pack = unpack(as<In>(op.in), bits);
    TRIREME_EACH(i, kPack) pack[i] *= dropper.factor(key, op.first_feature + at.col + i);
    store(as<Out>(op.out), at, pack);
  }
};

// Its spots count the features of the heads' first halves, each half padded to whole packs.
template <class Heads, class Table>
struct Rotate {
  op::Rope op;
  int half;
  int padded_half;

  TRIREME_DEVICE void operator()(Spot padded) const {
    const auto heads = as<Heads>(op.heads);
    const auto table = as<Table>(op.table);
    const int head = static_cast<int>(padded.col) / padded_half;
    const int32_t position = index_at(op.positions, padded.row);
    const Spot in_head = spot(padded.row, static_cast<int>(padded.col) % padded_half, half);
    const Spot at = in_head.shifted(op.head_size * head);
    const Bits x_bits = fetch(heads, at);
    const Bits y_bits = fetch(heads, at.shifted(half));
    const Spot pair = in_head.in_row(position);
    const auto [cosines, sines] = load_both(table, pair, table, pair.shifted(half));
    Pack x = unpack(heads, x_bits);
    Pack y = unpack(heads, y_bits);
    TRIREME_EACH(i, kPack) {
      const float sine = op.backward ? -sines[i] : sines[i];
      const float turned = x[i] * cosines[i] - y[i] * sine;
      y[i] = y[i] * cosines[i] + x[i] * sine;
      x[i] = turned;
    }
    store(heads, at, x);
    store(heads, at.shifted(half), y);
  }
};

}  // namespace

void launch(const op::Zero& op, const Queue& queue) { move_bits(as_floats(op.out), {}, queue); }

void launch(const op::Copy& op, const Queue& queue) {
  if (op.out.dtype == op.in.dtype) return move_bits(as_floats(op.out), as_floats(op.in), queue);
  with_signature<Signature<BF16, F32>, Signature<F32, BF16>>(
      {{op.out}, {op.in}}, [&]<class... Forms>(Signature<Forms...>) {
        for_each_pack(op.out.rows, op.out.cols, queue, Convert<Forms...>{op});
      });
}

void launch(const op::Add& op, const Queue& queue) {
  with_signature<Signature<F32, BF16>, Signature<BF16, BF16>>(
      {{op.out, op.a}, {op.b}}, [&]<class... Forms>(Signature<Forms...>) {
        for_each_pack(op.out.rows, op.out.cols, queue, AddPacks<Forms...>{op});
      });
}

void launch(const op::Scale& op, const Queue& queue) {
  with_signature<Signature<F32, BF16>, Signature<F32, F32>, Signature<BF16, BF16>>(
      {{op.out}, {op.in}}, [&]<class... Forms>(Signature<Forms...>) {
        for_each_pack(op.out.rows, op.out.cols, queue, ScalePacks<Forms...>{op});
      });
}

void launch(const SpreadBias& op, const Queue& queue) {
  Tensor every_row = op.bias;
  every_row.rows = op.out.rows;
  every_row.stride = 0;
  launch(op::Add{op.out, op.accumulate ? op.out : Tensor{}, every_row}, queue);
}

void launch(const op::Dropout& op, const Queue& queue) {
  with_signature<Signature<BF16, BF16>, Signature<BF16, F32>>(
      {{op.out}, {op.in}}, [&]<class... Forms>(Signature<Forms...>) {
        for_each_pack(op.out.rows, op.out.cols, queue, Drop<Forms...>{op, Dropper(op.mask)});
      });
}

void launch(const op::Rope& op, const Queue& queue) {
  const auto half = static_cast<int>(op.table.cols / 2);
  const auto padded_half = static_cast<int>(round_up(half, kPack));
  const auto rotate = [&]<class... Forms>(Signature<Forms...>) {
    for_each_pack(op.heads.rows, op.heads.cols / op.head_size * padded_half, queue,
                  Rotate<Forms...>{op, half, padded_half});
  };
  with_signature<Signature<BF16, F32>>({{op.heads}, {op.table}}, rotate,
                                       /*whole_packs=*/half == padded_half && op.head_size % kPack == 0);
}

}  // namespace trireme::cuda::kernels
