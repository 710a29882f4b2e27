#include <numbers>

#include "base/threads.h"
#include "device/cpu/kernels.h"
#include "device/cpu/scalars.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/time2vec.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Only after highway.h.
#include <hwy/contrib/math/math-inl.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// The phases of one token, less their whole turns, and a quarter turn ahead if the op wants the cosine.
class Phases {
 public:
  HWY_INLINE Phases(const op::Time2Vec& op, int64_t t)
      : time(static_cast<float>(op.times.row<int32_t>(0)[t])),
        weights_(op.weight, 0),
        biases_(op.bias, 0),
        lead_(op.cosine ? std::numbers::pi_v<float> / 2 : 0) {}

  // In fp32, a late day's product would be off by a thousandth of a turn.
  HWY_INLINE Vector at(Chunk c) const {
    constexpr double kTurn = 2 * std::numbers::pi;
    constexpr double kRounder = 0x1.8p52;  // adding it leaves no fraction
    HWY_ALIGN float phases[hn::MaxLanes(Floats())];
    hn::Store(weights_.load(c), Floats(), phases);
    for (float& phase : phases) {
      const double turns = phase * (time / kTurn);
      phase = static_cast<float>((turns - (turns + kRounder - kRounder)) * kTurn);
    }
    return hn::Add(hn::Load(Floats(), phases), hn::Add(biases_.load(c), splat(lead_)));
  }
  HWY_INLINE float linear(int64_t col) const { return time * weights_.get(col) + biases_.get(col); }

  float time;

 private:
  Row weights_;
  Row biases_;
  float lead_;
};

void add_times(const op::Time2Vec& op, int64_t first, int64_t last) {
  const float gain = *op.gain.row<float>(0);
  const int64_t waves = op.out.cols - 1;
  for (int64_t t = first; t < last; ++t) {
    if (op.positions.row<int32_t>(0)[t] < op.first_position) continue;
    const Phases phases(op, t);
    const Row out(op.out, t);
    for_chunks(0, waves,
               [&](Chunk c) TRIREME_VECTOR { out.add(c, hn::Mul(hn::Sin(Floats(), phases.at(c)), splat(gain))); });
    op.out.row<float>(t)[waves] += gain * phases.linear(waves);
  }
}

// `sums` [3, W] += each column's terms of the weight, the bias and the gain. The first two still lack the gain.
void sum_time_terms(const op::Time2Vec& op, const Tensor& sums, int64_t first, int64_t last) {
  const int64_t waves = op.out.cols - 1;
  const Row of_weight(sums, 0);
  const Row of_bias(sums, 1);
  const Row of_gain(sums, 2);
  for (int64_t t = first; t < last; ++t) {
    if (op.positions.row<int32_t>(0)[t] < op.first_position) continue;
    const Phases phases(op, t);
    const Row d_out(op.out, t);
    const auto add_terms = [&](Chunk c, Vector value, Vector slope) TRIREME_VECTOR {
      const Vector gradient = d_out.load(c);
      of_weight.add(c, hn::Mul(hn::Mul(gradient, slope), splat(phases.time)));
      of_bias.add(c, hn::Mul(gradient, slope));
      of_gain.add(c, hn::Mul(gradient, value));
    };
    for_chunks(0, waves, [&](Chunk c) TRIREME_VECTOR {
      const Vector phase = phases.at(c);
      add_terms(c, hn::Sin(Floats(), phase), hn::Cos(Floats(), phase));
    });
    add_terms({waves, 1, false}, splat(phases.linear(waves)), splat(1));
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(add_times);
HWY_EXPORT(sum_time_terms);

void run(const op::Time2Vec& op) {
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) { HWY_DYNAMIC_DISPATCH(add_times)(op, first, last); });
}

void run(const op::Time2VecBackward& op, Workspace workspace) {
  const op::Time2Vec& forward = op.forward;
  const Tensor sums = workspace.take(DType::kF32, int64_t{3} * thread_count(), forward.out.cols);
  run(op::Zero{sums});
  on_each_thread([&](int thread, int threads) {
    const auto [first, last] = share_of(forward.out.rows, 1, thread, threads);
    HWY_DYNAMIC_DISPATCH(sum_time_terms)(forward, sums.row_range(int64_t{3} * thread, 3), first, last);
  });
  double d_gain = 0;
  for (int64_t c = 0; c < sums.cols; ++c) {
    const auto total = [&](int64_t row) {
      double sum = 0;
      for (; row < sums.rows; row += 3) sum += get(sums, row, c);
      return sum;
    };
    add(op.d_weight, 0, c, get(forward.gain, 0, 0) * total(0));
    add(op.d_bias, 0, c, get(forward.gain, 0, 0) * total(1));
    d_gain += total(2);
  }
  add(op.d_gain, 0, 0, d_gain);
}

}  // namespace trireme::cpu
#endif
