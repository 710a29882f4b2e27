// Sampling without a sort. A token is drawn from all that are above a floor. If it lies outside the nucleus, its logit
// becomes the floor and the draw is made again with the same noise, which ends at the nucleus's own winner.

#include <algorithm>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/draw_tokens.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// One row's softmax, without its denominator.
struct TokenWeights {
  Row logits;
  int64_t ids;
  float max;
  float temperature;

  HWY_INLINE Vector above(float floor, Chunk c) const {
    const Vector logit = pad(c, logits.load(c), -kInfinity);
    return hn::IfThenElseZero(hn::Gt(logit, splat(floor)),
                              exp_of(hn::Mul(hn::Sub(logit, splat(max)), splat(1 / temperature))));
  }
};

HWY_INLINE double mass_above(const TokenWeights& weights, float floor) {
  constexpr int64_t kRun = 1024;  // summed in fp32
  double mass = 0;
  for (int64_t start = 0; start < weights.ids; start += kRun) {
    Vector run = splat(0);
    for_chunks(start, std::min(weights.ids, start + kRun),
               [&](Chunk c) TRIREME_VECTOR { run = hn::Add(run, weights.above(floor, c)); });
    mass += sum_of(run);
  }
  return mass;
}

// The noise is never below its uniform, so few tokens need a logarithm to be ruled out.
HWY_INLINE int64_t draw_above(const TokenWeights& weights, float floor, int32_t key, int64_t likeliest) {
  int64_t best = likeliest;
  float lead = 0;
  for_chunks(0, weights.ids, [&](Chunk c) TRIREME_VECTOR {
    const Vector weight = weights.above(floor, c);
    const auto bits = hn::ShiftRight<8>(scramble_from(c.offset, static_cast<uint32_t>(key)));
    const Vector least_noise =
        hn::Mul(hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Floats>(), bits)), splat(0x1p-24F));
    if (hn::AllFalse(Floats(), hn::Gt(weight, hn::Mul(least_noise, splat(lead))))) return;
    HWY_ALIGN float each[hn::MaxLanes(Floats())];
    hn::Store(weight, Floats(), each);
    for (int64_t i = 0; i < c.count; ++i) {
      const float own = each[i] / -std::log1p(-op::DrawTokens::uniform(key, c.offset + i));
      if (own > lead) best = c.offset + i;
      lead = std::max(lead, own);
    }
  });
  return best;
}

int32_t draw_token(const op::DrawTokens& op, int64_t n) {
  const Row logits(op.logits, n);
  const int64_t ids = op.logits.cols;
  Vector top = splat(-kInfinity);
  Vector zero_if_finite = splat(0);
  for_chunks(0, ids, [&](Chunk c) TRIREME_VECTOR {
    const Vector logit = logits.load(c);
    top = hn::Max(top, pad(c, logit, -kInfinity));
    zero_if_finite = hn::MulAdd(logit, splat(0), zero_if_finite);
  });
  if (sum_of(zero_if_finite) != 0) return op::DrawTokens::kNotFinite;
  const float max = max_of(top);
  int64_t likeliest = 0;
  while (likeliest + lanes() <= ids &&
         hn::AllFalse(Floats(), hn::Eq(logits.load({likeliest, lanes(), true}), splat(max))))
    likeliest += lanes();
  while (logits.get(likeliest) != max) ++likeliest;
  if (op.temperature == 0) return static_cast<int32_t>(likeliest);

  const TokenWeights weights{logits, ids, max, op.temperature};
  const double nucleus = op.top_p < 1 ? op.top_p * mass_above(weights, -kInfinity) : 0;
  for (float floor = -kInfinity;;) {
    const int64_t id = draw_above(weights, floor, op.keys.row<int32_t>(0)[n], likeliest);
    floor = logits.get(id);
    if (op.top_p == 1 || floor == max || mass_above(weights, floor) < nucleus) return static_cast<int32_t>(id);
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(draw_token);

void run(const op::DrawTokens& op) {
  parallel_for(op.logits.rows, 1, [&](int64_t first, int64_t last) {
    for (int64_t n = first; n < last; ++n) op.ids.row<int32_t>(0)[n] = HWY_DYNAMIC_DISPATCH(draw_token)(op, n);
  });
}

}  // namespace trireme::cpu
#endif
