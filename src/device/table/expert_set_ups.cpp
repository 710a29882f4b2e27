#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/table/set_ups.h"

namespace trireme::set_ups {
namespace {

Tensor room_for_indices(OpBench& b, int64_t rows, int64_t cols) {
  return b.indices(std::vector<int32_t>(rows * cols)).view(rows, cols);
}

// Among experts + 2, of which the rank has those from 1 on. Expert 2 is never chosen, and the last token is filler.
op::SortByExpert sorting(OpBench& b, int64_t tokens, int64_t experts, int64_t chosen) {
  std::vector<int32_t> choices(tokens * chosen, -1);
  for (int64_t slot = 0; slot < (tokens - 1) * chosen; ++slot) {
    const int64_t t = slot / chosen;
    const int64_t choice = (t * t / 3 + slot % chosen) % (experts + 1);
    choices[slot] = static_cast<int32_t>(choice < 2 ? choice : choice + 1);
  }
  const int64_t rows = tokens * std::min(chosen, experts);
  const Tensor load = b.output(DType::kF64, 1, experts);
  b.write(load, std::vector<double>(experts, 1));
  return {room_for_indices(b, 1, experts + 1),
          room_for_indices(b, 1, rows),
          room_for_indices(b, 1, rows),
          room_for_indices(b, tokens, chosen),
          b.indices(choices).view(tokens, chosen),
          1,
          load};
}

}  // namespace

// A row's logits lie far enough apart that finite differences change no choice.
SetUp route(int64_t tokens, int64_t experts, int64_t chosen, const RouteForm& form) {
  return [=](OpBench& b) {
    std::vector<float> values(tokens * experts);
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = 0.11F * static_cast<float>((i % experts * 7 + i / experts * 3) % experts);
    const OpBench::Pair logits{b.given(kF32, tokens, values), b.output(tokens, experts)};
    const OpBench::Pair weights{b.output(kF32, tokens + 2, chosen), b.input(kF32, tokens + 2, chosen)};
    const OpBench::Pair scale =
        form.extras ? OpBench::Pair{b.input(1, experts), b.input(kF32, 1, experts)} : OpBench::Pair{};
    const OpBench::Pair spread =
        form.extras ? OpBench::Pair{b.output(tokens, experts), b.input(tokens, experts)} : OpBench::Pair{};
    const OpBench::Pair usage{b.input(kF32, tokens, 2 * experts), b.input(kF32, tokens, 2 * experts)};
    const Tensor terms = form.extras ? b.output(kF32, tokens, experts) : Tensor{};
    const op::Route forward{room_for_indices(b, tokens + 2, chosen),
                            weights.value,
                            logits.value,
                            tokens - 1,
                            form.renormalise,
                            form.extras ? 0.6F : 1,
                            scale.value,
                            spread.value,
                            usage.value};
    b.forward = {forward};
    b.backward = {op::RouteBackward{logits.gradient, terms, weights.gradient, spread.gradient,
                                    usage.gradient.col_range(experts, experts), forward}};
    b.variables = {logits};
    b.results = {weights, usage};
    if (!form.extras) return;
    b.backward.emplace_back(op::SumRows{scale.gradient, terms});
    b.variables.push_back(scale);
    b.results.push_back(spread);
  };
}

SetUp balance(const std::vector<int32_t>& lengths, int64_t experts) {
  return [=](OpBench& b) {
    std::vector<int32_t> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    const int64_t tokens = starts.back();
    const OpBench::Pair probabilities{b.input(kF32, tokens, experts), b.output(kF32, tokens, experts)};
    const Tensor usage = b.input(kF32, tokens, 2 * experts);
    const Tensor total = b.output(DType::kF64, 1, 1);
    b.write(total, std::vector{0.5});
    b.forward = {op::Copy{usage.col_range(experts, experts), probabilities.value},
                 op::BalanceLoss{total, probabilities.gradient, usage, b.indices(starts), 3, 3}};
    b.variables = {probabilities};
    b.results = {{total}};
  };
}

SetUp experts(int64_t tokens, const ExpertsForm& form) {
  return [=](OpBench& b) {
    const auto [count, chosen, width, hidden, function, has_bias, narrow] = form;
    const op::SortByExpert sort = sorting(b, tokens, count, chosen);
    const op::ExpertGroups groups{sort.starts};
    const int64_t rows = sort.slots.cols;
    const auto matrices = [&b, count = count, narrow = narrow](int64_t outputs, int64_t inputs) {
      const Tensor value = b.input(count * outputs, inputs, 1 / std::sqrt(static_cast<float>(inputs)));
      return OpBench::Pair{value, narrow ? b.output(value.rows, inputs) : b.input(kF32, value.rows, inputs)};
    };
    const OpBench::Pair in{b.input(tokens, width), b.output(tokens, width)};
    const OpBench::Pair gate_up = matrices(2 * hidden, width);
    const OpBench::Pair down = matrices(width, hidden);
    const OpBench::Pair bias = has_bias
                                   ? OpBench::Pair{b.input(1, count * 2 * hidden), b.input(kF32, 1, count * 2 * hidden)}
                                   : OpBench::Pair{};
    const OpBench::Pair weights{b.input(kF32, 1, tokens * chosen), b.output(kF32, 1, tokens * chosen)};
    const OpBench::Pair out{b.output(tokens, width), b.input(tokens, width)};
    const Tensor projected = b.output(rows, 2 * hidden);
    const Tensor activated = b.output(rows, hidden);
    const Tensor results = b.output(rows, width);
    const op::RowWeights row_weights{weights.value, sort.slots, sort.starts.col_range(count, 1)};
    const op::SortedRows inputs{in.value, sort.tokens};
    const op::SortedRows d_outputs{out.gradient, sort.tokens};
    constexpr float kLimit = 100;  // a value that rounding moved past a limit would have another slope

    b.forward = {
        sort,
        op::ExpertMatmul{.out = projected,
                         .in = inputs,
                         .weights = gate_up.value,
                         .groups = groups,
                         .transpose = true,
                         .bias = bias.value},
        op::WeightedActivation{{activated, projected, function, kLimit}, row_weights},
        op::ExpertMatmul{.out = results, .in = {activated}, .weights = down.value, .groups = groups, .transpose = true},
        op::CombineRows{out.value, results, sort.rows}};
    b.backward = {op::ExpertWeightGradient{down.gradient, d_outputs, {activated}, groups, !narrow},
                  op::ExpertMatmul{.out = activated, .in = d_outputs, .weights = down.value, .groups = groups},
                  op::Zero{weights.gradient},
                  op::WeightedActivationBackward{
                      {projected, activated, projected, function, kLimit}, row_weights, weights.gradient},
                  op::ExpertWeightGradient{gate_up.gradient, {projected}, inputs, groups, !narrow},
                  op::ExpertMatmul{.out = results, .in = {projected}, .weights = gate_up.value, .groups = groups},
                  op::CombineRows{in.gradient, results, sort.rows}};
    b.variables = {in, gate_up, down, weights};
    b.results = {out};
    b.flops = 18 * static_cast<double>(rows * (count - 1) * hidden * width) / static_cast<double>(count + 1);
    if (!has_bias) return;
    b.backward.emplace_back(op::ExpertBiasGradient{bias.gradient, projected, groups});
    b.variables.push_back(bias);
  };
}

SetUp expert_adapter(int64_t tokens, int64_t width, int64_t rank) {
  return [=](OpBench& b) {
    constexpr int64_t kExperts = 3;
    const op::SortByExpert sort = sorting(b, tokens, kExperts, 2);
    const op::ExpertGroups groups{sort.starts};
    const Tensor hidden = b.output(sort.slots.cols, rank);
    const Tensor out = b.input(sort.slots.cols, width);
    b.forward = {
        sort,
        op::ExpertMatmul{.out = hidden,
                         .in = {b.input(tokens, width), sort.tokens},
                         .weights = b.input(kExperts * rank, width),
                         .groups = groups,
                         .transpose = true,
                         .scale = 0.25F},
        op::ExpertMatmul{.out = out,
                         .in = {hidden},
                         .weights = b.input(kExperts * width, rank),
                         .groups = groups,
                         .transpose = true,
                         .accumulate = true},
        op::ExpertWeightGradient{b.input(kExperts * width, rank), {out}, {hidden}, groups, /*accumulate=*/true}};
  };
}

}  // namespace trireme::set_ups
