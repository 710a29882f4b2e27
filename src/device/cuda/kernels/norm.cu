// A team of threads norms one stretch: part of a warp for a head, or a block for the residual stream. Each thread keeps
// one pack in registers between the sums and the result. Beyond 4,096 columns it has more, which it reads again from
// the cache.

#include "device/cuda/kernels/pack.cuh"
#include "device/cuda/kernels/rows.cuh"

namespace trireme::cuda::kernels {
namespace {

// One thread's view of a stretch. Past the last stretch it has no columns, so that whole warps can join in sums.
struct Stretch {
  int64_t row;
  int number;  // in its row
  int size;

  TRIREME_DEVICE Spot in_weight(int col) const { return spot(0, col, size); }
  TRIREME_DEVICE Spot in_row(int col) const { return spot(row, col, size).shifted(int64_t{number} * size); }
};

struct Teams {
  Teams(const Tensor& inverse_rms, const Tensor& weight)
      : stretches(inverse_rms.size()),
        per_row(static_cast<int>(inverse_rms.cols)),
        size(static_cast<int>(weight.cols)) {
    const int64_t packs = divide_up(size, kPack);
    while (members < packs && members < kLanes) members *= 2;
    if (packs > kLanes) members = static_cast<int>(smaller<int64_t>(round_up(packs, kLanes), kMostThreads));
    per_block = members > kLanes ? 1 : kThreads / members;
  }

  int threads() const { return members * per_block; }

  TRIREME_DEVICE int64_t own() const { return int64_t{blockIdx.x} * per_block + thread_in_block() / members; }
  TRIREME_DEVICE int first_col() const { return thread_in_block() % members * kPack; }
  TRIREME_DEVICE Stretch stretch(int64_t i) const {
    const int64_t row = per_row == 1 ? i : i / per_row;
    return {row, static_cast<int>(i - row * per_row), i < stretches ? size : 0};
  }
  TRIREME_DEVICE float mean(float sum) const {
    return (members > kLanes ? across_block<Sum>(sum) : across_lanes<Sum>(sum, members)) / static_cast<float>(size);
  }
  // Calls body(column) for each of this thread's packs but the first.
  template <class Body>
  TRIREME_DEVICE void for_each_further(int end_col, const Body& body) const {
#pragma unroll 1
    for (int col = first_col() + members * kPack; col < end_col; col += members * kPack) body(col);
  }

  int64_t stretches;
  int per_row;
  int size;
  int members = 1;
  int per_block;
};

TRIREME_DEVICE float sum_of(const Pack& pack) {
  float sum = 0;
  TRIREME_EACH(i, kPack) sum += pack[i];
  return sum;
}

TRIREME_DEVICE float dot(const Pack& a, const Pack& b) {
  float sum = 0;
  TRIREME_EACH(i, kPack) sum += a[i] * b[i];
  return sum;
}

// (x - mean) * scale, and still 0 where the pack has no element.
TRIREME_DEVICE Pack standardised(Pack x, Spot at, float mean, float scale) {
  TRIREME_EACH(i, kPack) x[i] = i < at.count ? (x[i] - mean) * scale : 0;
  return x;
}

// `Stream` is the form of the input, `Narrow` that of what is in the matmuls' dtype, and `Again` that of Norm::rounded.
template <class Stream, class Out, class Narrow, class Again>
struct Forward {
  op::Norm op;
  Tensor stored_x;  // `sum` or `in`
  Teams teams;

  // Returns x as it is stored.
  TRIREME_DEVICE Pack add_residual(Spot at) const {
    auto [sum, addend] = load_both(as<Stream>(op.in), at, as<Narrow>(op.addend), at);
    if (!given(op.addend)) return sum;
    const Bits bits = bits_for(as<Stream>(op.sum), sum += addend);
    put(as<Stream>(op.sum), at, bits);
    return unpack(as<Stream>(op.sum), bits);
  }
  TRIREME_DEVICE Pack load_x(Spot at) const { return load(as<Stream>(stored_x), at); }
  TRIREME_DEVICE void write(const Stretch& stretch, int col, const Pack& normed) const {
    const Spot in_weight = stretch.in_weight(col);
    auto [weight, out] = load_both(as<Narrow>(op.weight), in_weight, as<Narrow>(op.bias), in_weight);
    TRIREME_EACH(i, kPack) out[i] += (weight[i] + op.weight_offset) * normed[i];
    store(as<Out>(op.out), stretch.in_row(col), out);
    store(as<Again>(op.rounded), stretch.in_row(col), out);
  }
};

template <class Work>
__global__ void __launch_bounds__(kMostThreads) norm(const __grid_constant__ Work work) {
  const Teams& teams = work.teams;
  const Stretch stretch = teams.stretch(teams.own());
  const Spot at = stretch.in_row(teams.first_col());
  const Pack x = work.add_residual(at);
  float sum = sum_of(x);
  teams.for_each_further(stretch.size, [&](int col) { sum += sum_of(work.add_residual(stretch.in_row(col))); });
  const float mean = work.op.centred ? teams.mean(sum) : 0;
  const auto further = [&](int col, float scale) {
    return standardised(work.load_x(stretch.in_row(col)), stretch.in_row(col), mean, scale);
  };

  const Pack y = standardised(x, at, mean, 1);
  float squares = dot(y, y);
  teams.for_each_further(stretch.size, [&](int col) {
    const Pack more = further(col, 1);
    squares += dot(more, more);
  });
  const float inverse_rms = rsqrtf(teams.mean(squares) + work.op.epsilon);
  if (teams.first_col() == 0 && stretch.size > 0)
    float_at(work.op.inverse_rms, stretch.row, stretch.number) = inverse_rms;

  work.write(stretch, teams.first_col(), standardised(y, at, 0, inverse_rms));
  teams.for_each_further(stretch.size, [&](int col) { work.write(stretch, col, further(col, inverse_rms)); });
}

// What a pack adds to the gradients of the weight and the bias.
struct Terms {
  Pack of_weight;
  Pack of_bias;
};

struct Operands {
  Pack x;
  Pack d_out;
  Pack d_normed;
};

// A team takes every n-th stretch, and leaves the sum of their terms in its row of `of_weight` and `of_bias`.
template <class Stream, class Out, class Narrow, class Again, class BiasTerms>
struct Backward {
  // Without a bias, a thread makes do with 72 registers, so two blocks for a width of 3,584 share a multiprocessor.
  static constexpr int kResidentThreads = std::is_same_v<BiasTerms, Absent> ? 2 * 3584 / kPack : kMostThreads;

  op::NormBackward op;
  Teams teams;
  F32 of_weight;      // [teams, C], padded to whole packs; absent with `d_weight`
  BiasTerms of_bias;  // the same
  Stream before;      // `d_in`, or absent if it is overwritten

  TRIREME_DEVICE Terms load_terms(int col) const {
    const Spot at = spot(teams.own(), col, teams.size);
    return {load(of_weight, at), load(of_bias, at)};
  }
  TRIREME_DEVICE void store_terms(int col, const Terms& terms) const {
    const Spot at = spot(teams.own(), col, teams.size);
    store(of_weight, at, terms.of_weight);
    store(of_bias, at, terms.of_bias);
  }

  TRIREME_DEVICE Pack load_x(Spot at) const { return load(as<Stream>(op.in), at); }
  TRIREME_DEVICE Operands load_operands(const Stretch& stretch, int col) const {
    const Spot at = stretch.in_row(col);
    const Bits weight = fetch(as<Narrow>(op.weight), stretch.in_weight(col));
    const Bits d_rounded = fetch(as<Again>(op.d_rounded), at);
    const TwoPacks packs = load_both(as<Stream>(op.in), at, as<Out>(op.d_out), at);
    Operands operands{packs.first, packs.second, unpack(as<Narrow>(op.weight), weight)};
    if (given(as<Again>(op.d_rounded))) operands.d_out += unpack(as<Again>(op.d_rounded), d_rounded);
    TRIREME_EACH(i, kPack) operands.d_normed[i] = (operands.d_normed[i] + op.weight_offset) * operands.d_out[i];
    return operands;
  }
  TRIREME_DEVICE void write(Spot at, const Pack& d_in) const {
    store(as<Stream>(op.d_in), at, d_in);
    store(as<Narrow>(op.rounded), at, d_in);
  }
};

template <class Work>
TRIREME_DEVICE void stretch_backward(const Work& work, const Stretch& stretch, Terms& own_terms) {
  const op::NormBackward& op = work.op;
  const Teams& teams = work.teams;
  const float inverse_rms = stretch.size > 0 ? float_at(op.inverse_rms, stretch.row, stretch.number) : 0;
  const Bits before = fetch(work.before, stretch.in_row(teams.first_col()));
  const Operands own = work.load_operands(stretch, teams.first_col());

  float mean = 0;
  if (op.centred) {
    float sum = sum_of(own.x);
    teams.for_each_further(stretch.size, [&](int col) { sum += sum_of(work.load_x(stretch.in_row(col))); });
    mean = teams.mean(sum);
  }

  float along = 0;
  float level = 0;
  const auto measure = [&](const Operands& operands) {
    TRIREME_EACH(i, kPack) along += operands.d_normed[i] * (operands.x[i] - mean);
    level += sum_of(operands.d_normed);
  };
  measure(own);
  teams.for_each_further(stretch.size, [&](int col) { measure(work.load_operands(stretch, col)); });
  along = teams.mean(along) * inverse_rms;
  level = op.centred ? teams.mean(level) : 0;

  const auto finish = [&](int col, const Operands& operands, Pack d_in, Terms& terms) {
    TRIREME_EACH(i, kPack) {
      const float normed = (operands.x[i] - mean) * inverse_rms;
      d_in[i] += (operands.d_normed[i] - level - normed * along) * inverse_rms;
      terms.of_weight[i] += operands.d_out[i] * normed;
    }
    terms.of_bias += operands.d_out;
    work.write(stretch.in_row(col), d_in);
  };
  finish(teams.first_col(), own, unpack(work.before, before), own_terms);
  teams.for_each_further(stretch.size, [&](int col) {
    Terms terms = work.load_terms(col);
    finish(col, work.load_operands(stretch, col), load(work.before, stretch.in_row(col)), terms);
    work.store_terms(col, terms);
  });
}

template <class Work>
__global__ void __launch_bounds__(Work::kResidentThreads) norm_backward(const __grid_constant__ Work work) {
  const Teams& teams = work.teams;
  Terms terms{};
  teams.for_each_further(teams.size, [&](int col) { work.store_terms(col, terms); });
  const int64_t all_teams = int64_t{gridDim.x} * teams.per_block;
  for (int64_t done = 0; done < teams.stretches; done += all_teams) {
    stretch_backward(work, teams.stretch(done + teams.own()), terms);
  }
  work.store_terms(teams.first_col(), terms);
}

}  // namespace

void launch(const op::Norm& op, const Queue& queue) {
  const Teams teams(op.inverse_rms, op.weight);
  using PreNorm = Signature<F32, BF16, BF16, Absent>;
  using PostNorm = Signature<F32, F32, BF16, BF16>;
  using HeadNorm = Signature<BF16, BF16, BF16, Absent>;
  with_signature<PreNorm, PostNorm, HeadNorm>(
      {{op.in, op.sum}, {op.out}, {op.addend, op.weight, op.bias}, {op.rounded}},
      [&]<class... Forms>(Signature<Forms...>) {
        const Forward<Forms...> work{op, op.addend ? op.sum : op.in, teams};
        start(norm<Forward<Forms...>>, divide_up(teams.stretches, teams.per_block), teams.threads(), kJoinBytes, queue,
              work);
      });
}

void launch(const op::NormBackward& op, const Queue& queue) {
  constexpr int64_t kEnoughThreads = int64_t{1} << 18;  // to fill any GPU
  constexpr int64_t kFewestStretches = 4;               // of a team, so that its row of terms costs little
  constexpr int64_t kTermsBytes = (kWorkspaceBytes - kSumRowsBytes) / 2;
  const Teams teams(op.inverse_rms, op.weight);
  const int64_t room = kTermsBytes / (round_up(teams.size, kPack) * size_of(DType::kF32) * teams.per_block);
  const int64_t blocks = smaller(divide_up(teams.stretches, kFewestStretches * teams.per_block),
                                 smaller(kEnoughThreads / teams.threads(), room));
  const auto terms_for = [&](const Tensor& gradient, int64_t offset) {
    return gradient ? matrix_at(queue.workspace + kSumRowsBytes + offset, blocks * teams.per_block, teams.size)
                    : Tensor{};
  };
  const Tensor of_weight = terms_for(op.d_weight, 0);
  const Tensor of_bias = terms_for(op.d_bias, kTermsBytes);
  const Tensor before = op.accumulate ? op.d_in : Tensor{};
  using PreNormWithoutBias = Signature<F32, BF16, BF16, Absent, Absent>;
  using PreNorm = Signature<F32, BF16, BF16, Absent, F32>;
  using PostNorm = Signature<F32, F32, BF16, BF16, F32>;
  using HeadNorm = Signature<BF16, BF16, BF16, Absent, Absent>;
  using BranchNorm = Signature<BF16, F32, BF16, Absent, Absent>;
  with_signature<PreNormWithoutBias, PreNorm, PostNorm, HeadNorm, BranchNorm>(
      {{op.in, op.d_in}, {op.d_out}, {op.weight, op.rounded}, {op.d_rounded}, {of_bias}},
      [&]<class Stream, class... Forms>(Signature<Stream, Forms...>) {
        const Backward<Stream, Forms...> work{op, teams, {of_weight}, {of_bias}, {before}};
        start(norm_backward<Backward<Stream, Forms...>>, blocks, teams.threads(), kJoinBytes, queue, work);
      });
  if (op.d_weight) launch(op::SumRows{op.d_weight, of_weight}, queue);
  if (op.d_bias) launch(op::SumRows{op.d_bias, of_bias}, queue);
}

}  // namespace trireme::cuda::kernels
