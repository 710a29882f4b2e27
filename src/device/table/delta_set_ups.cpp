#include <cmath>
#include <numeric>

#include "device/delta_scratch.h"
#include "device/table/set_ups.h"

namespace trireme::set_ups {

SetUp causal_conv(const std::vector<int32_t>& lengths, int64_t channels, int64_t taps, bool history) {
  return [=](OpBench& b) {
    std::vector<int32_t> places;
    for (const int32_t length : lengths) {
      for (int32_t t = 0; t < length; ++t) places.push_back(history ? t + 2 : t);
    }
    const auto tokens = std::ssize(places);
    const Tensor positions = b.indices(places);
    const OpBench::Pair in{b.input(tokens, channels), b.output(tokens, channels)};
    const OpBench::Pair weight{b.input(channels, taps), b.input(kF32, channels, taps)};
    const OpBench::Pair out{b.output(tokens, channels), b.input(tokens, channels)};
    b.forward = {
        op::CausalConv{out.value, in.value, weight.value, positions, history ? b.input(taps - 1, channels) : Tensor{}}};
    if (history) return;
    b.backward = {op::CausalConv{in.gradient, out.gradient, weight.value, positions, {}, /*backward=*/true},
                  op::CausalConvGradient{weight.gradient, out.gradient, in.value, positions}};
    b.variables = {in, weight};
    b.results = {out};
  };
}

SetUp delta_gates(int64_t tokens, int64_t heads) {
  return [=](OpBench& b) {
    const OpBench::Pair in{b.input(tokens, 2 * heads, 3), b.output(tokens, 2 * heads)};
    const OpBench::Pair log_rate{b.input(1, heads), b.input(kF32, 1, heads)};
    const OpBench::Pair bias{b.input(1, heads), b.input(kF32, 1, heads)};
    const OpBench::Pair gates{b.output(kF32, tokens, 2 * heads), b.input(kF32, tokens, 2 * heads)};
    const op::DeltaGates forward{gates.value, in.value, log_rate.value, bias.value};
    b.forward = {forward};
    b.backward = {op::DeltaGatesBackward{in.gradient, log_rate.gradient, bias.gradient, gates.gradient, forward}};
    b.variables = {in, log_rate, bias};
    b.results = {gates};
  };
}

// Keys are about as long as the layer makes them, with which the state stays bounded.
SetUp delta_rule(const std::vector<int32_t>& lengths, const DeltaForm& form) {
  return [=](OpBench& b) {
    std::vector<int32_t> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    const int64_t tokens = starts.back();
    const int64_t keys = form.key_heads * form.key_size;
    const int64_t values = form.heads * form.value_size;
    std::vector<float> openings(tokens * 2 * form.heads);
    for (int64_t i = 0; i < std::ssize(openings); ++i) {
      const float draw = static_cast<float>(i * i % 17 + 1) / 18;
      openings[i] = i / form.heads % 2 == 0 ? draw : -2 * form.decay * draw;
    }
    const float deviation = 1 / std::sqrt(static_cast<float>(form.key_size));
    const OpBench::Pair q{b.input(tokens, keys, deviation), b.output(tokens, keys)};
    const OpBench::Pair k{b.input(tokens, keys, deviation), b.output(tokens, keys)};
    const OpBench::Pair v{b.input(tokens, values), b.output(tokens, values)};
    const OpBench::Pair gates{b.given(kF32, tokens, openings), b.output(kF32, tokens, 2 * form.heads)};
    const OpBench::Pair out{b.output(tokens, values), b.input(tokens, values)};
    const int64_t scratch =
        DeltaScratch::size({b.dtype(), tokens, form.heads, form.key_size, form.value_size}, !form.state);
    const op::DeltaRule forward{out.value,
                                q.value,
                                k.value,
                                v.value,
                                gates.value,
                                b.indices(starts),
                                form.key_size,
                                0.7F,
                                b.scratch(1, scratch),
                                form.state ? b.input(kF32, form.heads * form.key_size, form.value_size) : Tensor{}};
    b.forward = {forward};
    if (form.state) return;
    b.backward = {op::DeltaRuleBackward{q.gradient, k.gradient, v.gradient, gates.gradient, out.gradient, forward}};
    b.variables = {q, k, v, gates};
    b.results = {out};
    b.flops = 3.5 * static_cast<double>(tokens * form.heads * op::DeltaRule::flops(form.key_size, form.value_size));
  };
}

}  // namespace trireme::set_ups
