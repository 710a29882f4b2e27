#include "model/layers/experts.h"

#include <algorithm>

namespace trireme {

Experts::Experts(const ExpertsSpec& spec, int64_t chosen, LayerContext& context)
    : spec_(spec),
      device_(context.device()),
      group_(context.expert_group),
      lora_(context.lora),
      chosen_(chosen),
      count_(spec.count / group_.size()),
      rows_a_token_(std::min(chosen, count_)),
      gate_up_{context.layer[spec.gate_up()]},
      down_{context.layer[spec.down()]} {
  Buffers& buffers = context.buffers;
  const int64_t all_tokens = context.settings.tokens / context.parallel.degree() * group_.size();
  round_tokens_ = std::min(all_tokens, context.settings.tokens * chosen / rows_a_token_);
  room_ = round_tokens_ * rows_a_token_;
  keeps_ = round_tokens_ == all_tokens;

  if (group_.size() > 1) {
    all_in_ = buffers.flat_scratch(all_tokens * context.width);
    all_choices_ = buffers.flat_scratch(all_tokens * chosen, DType::kI32);
    all_weights_ = buffers.flat_scratch(all_tokens * chosen, DType::kF32);
  }
  all_out_ = buffers.flat_scratch(all_tokens * context.width);
  starts_ = buffers.flat_scratch(count_ + 1, DType::kI32);
  slots_ = buffers.flat_scratch(room_, DType::kI32);
  tokens_ = buffers.flat_scratch(room_, DType::kI32);
  rows_ = buffers.flat_scratch(round_tokens_ * chosen, DType::kI32);
  const auto kept_if_possible = [&](int64_t cols) {
    return keeps_ ? buffers.flat_activation(Keep::kUnlessAllIsRecomputed, room_ * cols)
                  : buffers.flat_scratch(room_ * cols);
  };
  projected_ = kept_if_possible(2 * spec.width);
  gate_up_.hidden = kept_if_possible(gate_up_.rank);
  down_.hidden = buffers.flat_scratch(room_ * down_.rank);
  activated_ = buffers.flat_scratch(room_ * spec.width);
  results_ = buffers.flat_scratch(room_ * context.width);
  if (!context.settings.backward) return;
  all_d_weights_ = buffers.flat_scratch(all_tokens * chosen, DType::kF32);
  d_hidden_ = buffers.flat_scratch(room_ * std::max(gate_up_.rank, down_.rank));
}

// Each rank has `rows` in the result. Those beyond its own are filler, which no expert reads.
Tensor Experts::gather(const LayerPass& pass, const Buffer& room, const Tensor& own, int64_t rows) {
  if (!room) return own;
  const Tensor all = pass[room].view(group_.size() * rows, own.cols);
  device_.run(op::Copy{own_part(all, own.rows), own});
  group_.wait(group_.all_gather(all));
  return all;
}

Experts::Gathered Experts::gather(const LayerPass& pass, const Tensor& in, const Routing& routing) {
  const int64_t rows = routing.choices.rows;
  return {gather(pass, all_in_, in, rows),
          {gather(pass, all_choices_, routing.choices, rows), gather(pass, all_weights_, routing.weights, rows)}};
}

Tensor Experts::own_part(const Tensor& all, int64_t rows) const {
  return all.row_range(group_.rank() * (all.rows / group_.size()), rows);
}

Experts::Round Experts::sort(const LayerPass& pass, const Gathered& all, int64_t first_token) {
  const int64_t tokens = std::min(round_tokens_, all.in.rows - first_token);
  const op::SortByExpert sort{.starts = pass[starts_],
                              .slots = pass[slots_].col_range(0, tokens * rows_a_token_),
                              .tokens = pass[tokens_].col_range(0, tokens * rows_a_token_),
                              .rows = pass[rows_].view(tokens, chosen_),
                              .choices = all.routing.choices.row_range(first_token, tokens),
                              .first_expert = group_.rank() * count_,
                              .load = pass.expert_load ? group_.slice_of(pass.expert_load) : Tensor{}};
  device_.run(sort);
  return {{all.in.row_range(first_token, tokens), sort.tokens},
          {sort.starts, tokens * chosen_ / group_.size()},
          {all.routing.weights.row_range(first_token, tokens).flat(), sort.slots, sort.starts.col_range(count_, 1)},
          sort.rows};
}

Tensor Experts::rows_of(const LayerPass& pass, const Buffer& buffer, const Round& round) const {
  return pass[buffer].view(round.in.rows(), buffer.cols / room_);
}

op::Activation Experts::activation(const LayerPass& pass, const Round& round) const {
  return {rows_of(pass, activated_, round), rows_of(pass, projected_, round), spec_.activation, spec_.limit};
}

void Experts::project_to_hidden(const LayerPass& pass, const Projection& projection, const Round& round,
                                const op::SortedRows& in) {
  if (projection.rank == 0) return;
  device_.run(op::ExpertMatmul{.out = rows_of(pass, projection.hidden, round),
                               .in = in,
                               .weights = pass.layer.weight(projection.module, Kind::kAdapterIn),
                               .groups = round.groups,
                               .transpose = true,
                               .scale = lora_.scale(projection.rank)});
}

// The bias of the way down is not among the experts' own; see Moe.
void Experts::project(const LayerPass& pass, const Projection& projection, const Round& round, const Tensor& out,
                      const op::SortedRows& in) {
  const Tensor bias = &projection == &gate_up_ ? pass.layer.weight(projection.module, Kind::kBias) : Tensor{};
  device_.run(op::ExpertMatmul{.out = out,
                               .in = in,
                               .weights = pass.layer.weight(projection.module),
                               .groups = round.groups,
                               .transpose = true,
                               .bias = bias});
  if (projection.rank == 0) return;
  project_to_hidden(pass, projection, round, in);
  device_.run(op::ExpertMatmul{.out = out,
                               .in = {rows_of(pass, projection.hidden, round)},
                               .weights = pass.layer.weight(projection.module, Kind::kAdapterOut),
                               .groups = round.groups,
                               .transpose = true,
                               .accumulate = true});
}

// `d_in` may be the values of `in`.
void Experts::project_back(const LayerPass& pass, const Projection& projection, const Round& round, const Tensor& d_in,
                           const op::SortedRows& d_out, const op::SortedRows& in, bool accumulate) {
  const auto differentiate = [&](Kind kind, const op::SortedRows& of_outputs, const op::SortedRows& of_inputs) {
    if (const Tensor gradient = pass.layer.gradient(projection.module, kind))
      device_.run(op::ExpertWeightGradient{gradient, of_outputs, of_inputs, round.groups, accumulate});
  };
  const auto weights = [&](Kind kind) { return pass.layer.weight(projection.module, kind); };
  const Tensor d_hidden = projection.rank > 0 ? pass[d_hidden_].view(d_in.rows, projection.rank) : Tensor{};
  if (d_hidden) {
    device_.run(op::ExpertMatmul{.out = d_hidden,
                                 .in = d_out,
                                 .weights = weights(Kind::kAdapterOut),
                                 .groups = round.groups,
                                 .scale = lora_.scale(projection.rank)});
    differentiate(Kind::kAdapterOut, d_out, {rows_of(pass, projection.hidden, round)});
    differentiate(Kind::kAdapterIn, {d_hidden}, in);
  }
  differentiate(Kind::kWeight, d_out, in);
  device_.run(op::ExpertMatmul{.out = d_in, .in = d_out, .weights = weights(Kind::kWeight), .groups = round.groups});
  if (d_hidden)
    device_.run(op::ExpertMatmul{.out = d_in,
                                 .in = {d_hidden},
                                 .weights = weights(Kind::kAdapterIn),
                                 .groups = round.groups,
                                 .accumulate = true});
}

void Experts::forward(const LayerPass& pass, const Tensor& in, const Routing& routing) {
  if (!keeps_) return;
  gathered_ = gather(pass, in, routing);
  kept_round_ = sort(pass, gathered_, 0);
  project(pass, gate_up_, kept_round_, rows_of(pass, projected_, kept_round_), kept_round_.in);
}

// A row is weighted before its way down, so the weight's gradient needs no result to be kept.
Tensor Experts::project_out(const LayerPass& pass, const Tensor& in, const Routing& routing) {
  if (!keeps_) gathered_ = gather(pass, in, routing);
  const Tensor all_out = pass[all_out_].view(gathered_.in.rows, in.cols);
  for (int64_t first = 0; first < all_out.rows; first += round_tokens_) {
    const Round round = keeps_ ? kept_round_ : sort(pass, gathered_, first);
    const op::Activation gate = activation(pass, round);
    const Tensor results = rows_of(pass, results_, round);
    if (!keeps_) project(pass, gate_up_, round, gate.in, round.in);
    device_.run(op::WeightedActivation{gate, round.weights});
    project(pass, down_, round, results, {gate.out});
    device_.run(op::CombineRows{all_out.row_range(first, round.rows.rows), results, round.rows});
  }
  group_.wait(group_.reduce_scatter(all_out));
  return own_part(all_out, in.rows);
}

Experts::Gradients Experts::backward(const LayerPass& pass, const Tensor& d_out, const Tensor& in,
                                     const Routing& routing) {
  const Gathered all = gather(pass, in, routing);
  const Tensor gradients = gather(pass, all_out_, d_out, routing.choices.rows);
  const Tensor d_weights = pass[all_d_weights_].view(all.in.rows, chosen_);
  device_.run(op::Zero{d_weights});
  for (int64_t first = 0; first < all.in.rows; first += round_tokens_) {
    const bool accumulate = first > 0 || pass.layer.accumulates_experts();
    const Round round = sort(pass, all, first);
    const op::Activation gate = activation(pass, round);
    const Tensor results = rows_of(pass, results_, round);
    const Tensor own_gradients = gradients.row_range(first, round.rows.rows);
    if (!keeps_) project(pass, gate_up_, round, gate.in, round.in);
    device_.run(op::WeightedActivation{gate, round.weights});
    project_to_hidden(pass, down_, round, {gate.out});
    project_back(pass, down_, round, gate.out, {own_gradients, round.in.tokens}, {gate.out}, accumulate);
    device_.run(op::WeightedActivationBackward{{gate.in, gate.out, gate.in, gate.function, gate.limit},
                                               round.weights,
                                               d_weights.row_range(first, round.rows.rows).flat()});
    if (const Tensor d_bias = pass.layer.gradient(gate_up_.module, Kind::kBias))
      device_.run(op::ExpertBiasGradient{d_bias, gate.in, round.groups});
    project_back(pass, gate_up_, round, results, {gate.in}, round.in, accumulate);
    device_.run(op::CombineRows{own_gradients, results, round.rows});
  }
  const Request of_inputs = group_.reduce_scatter(gradients);
  const Request of_weights = group_.reduce_scatter(d_weights);
  group_.wait(of_inputs);
  group_.wait(of_weights);
  return {own_part(gradients, in.rows), own_part(d_weights, routing.weights.rows)};
}

}  // namespace trireme
