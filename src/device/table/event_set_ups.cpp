// For the ops of an encoder of events.

#include <numeric>

#include "device/table/set_ups.h"

namespace trireme::set_ups {

SetUp performer(const std::vector<int32_t>& lengths, const PerformerForm& form) {
  return [=](OpBench& b) {
    std::vector<int32_t> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    const int64_t tokens = starts.back();
    const int64_t width = form.heads * form.size;
    const OpBench::Pair qkv{b.input(tokens, 3 * width, 0.7F), b.output(tokens, 3 * width)};
    const OpBench::Pair out{b.output(tokens, width), b.input(tokens, width)};
    const auto third = [&](const Tensor& t, int64_t i) { return t.col_range(i * width, width); };
    const op::Performer forward{.out = out.value,
                                .statistics = b.output(kF32, tokens, form.heads * op::Performer::kStatistics),
                                .q = third(qkv.value, 0),
                                .k = third(qkv.value, 1),
                                .v = third(qkv.value, 2),
                                .features = b.input(form.features, form.size),
                                .sample_starts = b.indices(starts),
                                .epsilon = form.epsilon,
                                .padded_length = form.padded_length};
    b.forward = {forward};
    b.backward = {op::PerformerBackward{third(qkv.gradient, 0), third(qkv.gradient, 1), third(qkv.gradient, 2),
                                        out.gradient, forward}};
    b.variables = {qkv};
    b.results = {out};
    b.flops = 3.5 * static_cast<double>(tokens * form.heads * op::Performer::flops(form.features, form.size));
  };
}

SetUp time2vec(int64_t tokens, int64_t width, bool cosine, int32_t latest) {
  return [=](OpBench& b) {
    std::vector<int32_t> times(tokens);
    std::vector<int32_t> positions(tokens);
    for (int32_t t = 0; t < tokens; ++t) {
      times[t] = latest - static_cast<int32_t>(scramble(t, 5) % (latest + 2));
      positions[t] = t % 11;
    }
    const OpBench::Pair out{b.input(kF32, tokens, width), b.input(kF32, tokens, width)};
    const OpBench::Pair weight{b.input(kF32, 1, width, 0.02F), b.input(kF32, 1, width)};
    const OpBench::Pair bias{b.input(kF32, 1, width), b.input(kF32, 1, width)};
    const OpBench::Pair gain{b.input(kF32, 1, 1), b.input(kF32, 1, 1)};
    op::Time2Vec op{out.value, b.indices(times), b.indices(positions), weight.value, bias.value, gain.value, cosine, 2};
    b.forward = {op};
    op.out = out.gradient;
    b.backward = {op::Time2VecBackward{weight.gradient, bias.gradient, gain.gradient, op}};
    b.variables = {weight, bias, gain};
    b.results = {out};
  };
}

SetUp gain(int64_t rows, int64_t cols) {
  return [=](OpBench& b) {
    const OpBench::Pair in{b.input(rows, cols), b.output(rows, cols)};
    const OpBench::Pair by{b.input(1, 1), b.input(kF32, 1, 1)};
    const OpBench::Pair out{b.output(rows, cols), b.input(kF32, rows, cols)};
    b.forward = {op::Scale{out.value, in.value, 1, by.value}};
    b.backward = {op::SumProducts{by.gradient, out.gradient, in.value},
                  op::Scale{in.gradient, out.gradient, 1, by.value}};
    b.variables = {in, by};
    b.results = {out};
  };
}

}  // namespace trireme::set_ups
