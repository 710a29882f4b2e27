#include <algorithm>

#include "device/delta_scratch.h"
#include "device/ops.h"

namespace trireme {
namespace {

bool is_float(const Tensor& t) { return t && (t.dtype == DType::kF32 || t.dtype == DType::kBF16); }
bool is_float(const Tensor& t, int64_t rows, int64_t cols) { return is_float(t) && t.has_shape(rows, cols); }
bool is(const Tensor& t, DType dtype, int64_t rows, int64_t cols) {
  return t && t.dtype == dtype && t.has_shape(rows, cols);
}
bool alike(const Tensor& t, const Tensor& other) { return is(t, other.dtype, other.rows, other.cols); }
bool floats_of_one_shape(const Tensor& t, const Tensor& other) {
  return is_float(other) && is_float(t, other.rows, other.cols) && t.place == other.place;
}
bool absent_or_of_shape(const Tensor& t, const Tensor& other) { return !t || floats_of_one_shape(t, other); }

bool valid(const op::Zero& op) { return static_cast<bool>(op.out); }
bool valid(const op::Copy& op) { return floats_of_one_shape(op.out, op.in) || alike(op.out, op.in); }
bool valid(const op::Add& op) { return floats_of_one_shape(op.out, op.a) && floats_of_one_shape(op.out, op.b); }

bool valid(const op::Scale& op) { return floats_of_one_shape(op.out, op.in) && (!op.by || is_float(op.by, 1, 1)); }

bool valid(const op::Dequantize& op) {
  const RowFormat& format = op.format;
  return is_float(op.out) && (format.bits == 4 || format.bits == 8) && format.run() > 1 &&
         format.run() <= format.period() && is(op.rows, DType::kI32, op.out.rows, format.words(op.out.cols)) &&
         is(op.levels, DType::kF32, 1, int64_t{1} << format.bits) &&
         (format.block_shift == 0 || is(op.block_levels, DType::kF32, 1, 256));
}

bool valid(const op::Matmul& op) {
  const int64_t m = op.out.rows;
  const int64_t n = op.out.cols;
  const int64_t k = op.depth();
  const DType dtype = op.a.dtype;
  return (op.transpose_a ? is_float(op.a, k, m) : is_float(op.a, m, k)) &&
         (op.transpose_b ? is(op.b, dtype, n, k) : is(op.b, dtype, k, n)) && (!op.bias || is(op.bias, dtype, 1, n)) &&
         (is(op.out, DType::kF32, m, n) || is(op.out, dtype, m, n)) && (!op.bias || op.scale == 1) && m > 0 && n > 0 &&
         k > 0;
}

bool valid(const op::SumRows& op) { return is_float(op.in) && is_float(op.sum, 1, op.in.cols); }

bool valid(const op::SumProducts& op) { return floats_of_one_shape(op.a, op.b) && is_float(op.sum, 1, 1); }

bool valid(const op::Time2Vec& op) {
  return is(op.out, DType::kF32, op.times.cols, op.weight.cols) && is(op.times, DType::kI32, 1, op.out.rows) &&
         alike(op.positions, op.times) && is(op.weight, DType::kF32, 1, op.out.cols) && alike(op.bias, op.weight) &&
         is(op.gain, DType::kF32, 1, 1) && op.out.cols > 0;
}

bool valid(const op::Time2VecBackward& op) {
  return valid(op.forward) && absent_or_of_shape(op.d_weight, op.forward.weight) &&
         absent_or_of_shape(op.d_bias, op.forward.bias) && absent_or_of_shape(op.d_gain, op.forward.gain);
}

bool valid_lookup(const Tensor& rows, const Tensor& table, const Tensor& indices) {
  return is_float(table) && is_float(rows, indices.cols, table.cols) && is(indices, DType::kI32, 1, rows.rows);
}
bool valid(const op::GatherRows& op) { return valid_lookup(op.out, op.table, op.indices); }
bool valid(const op::ScatterAddRows& op) { return valid_lookup(op.in, op.table, op.indices); }

bool valid(const DropMask& mask, int64_t rows) {
  return mask.rate == 0 || (mask.rate > 0 && mask.rate < 1 && is(mask.tokens, DType::kI32, 1, rows));
}
bool valid(const op::Dropout& op) { return floats_of_one_shape(op.out, op.in) && valid(op.mask, op.in.rows); }

bool valid_norm(const Tensor& in, const Tensor& inverse_rms, const Tensor& weight) {
  return is_float(weight, 1, weight.cols) && weight.cols > 0 && in.cols % weight.cols == 0 &&
         is(inverse_rms, DType::kF32, in.rows, in.cols / weight.cols);
}

bool valid(const op::Norm& op) {
  return floats_of_one_shape(op.out, op.in) && valid_norm(op.in, op.inverse_rms, op.weight) &&
         (!op.bias || is_float(op.bias, 1, op.weight.cols)) && absent_or_of_shape(op.rounded, op.in) &&
         (op.addend ? floats_of_one_shape(op.addend, op.in) && floats_of_one_shape(op.sum, op.in) : !op.sum);
}

bool valid(const op::NormBackward& op) {
  const auto absent_or_gradient = [&](const Tensor& t) { return !t || is_float(t, 1, op.weight.cols); };
  return floats_of_one_shape(op.d_in, op.in) && floats_of_one_shape(op.d_out, op.in) &&
         valid_norm(op.in, op.inverse_rms, op.weight) && absent_or_gradient(op.d_weight) &&
         absent_or_gradient(op.d_bias) && absent_or_of_shape(op.d_rounded, op.in) &&
         absent_or_of_shape(op.rounded, op.in);
}

bool valid(const op::Rope& op) {
  return is_float(op.heads) && is(op.positions, DType::kI32, 1, op.heads.rows) && op.table.dtype == DType::kF32 &&
         op.table.cols > 0 && op.table.cols % 2 == 0 && op.head_size >= op.table.cols &&
         op.heads.cols % op.head_size == 0;
}

bool valid(const op::Attention& op) {
  return is_float(op.q) && alike(op.out, op.q) && alike(op.v, op.k) && op.k.dtype == op.q.dtype && op.head_size > 0 &&
         op.head_size <= op::Attention::kMaxHeadSize && op.k.cols > 0 && op.k.cols % op.head_size == 0 &&
         op.q.cols % op.k.cols == 0 && op.q.cols / op.k.cols <= op::Attention::max_group(op.head_size) &&
         is(op.log_sum_exp, DType::kF32, op.q.rows, op.heads()) &&
         is(op.sample_starts, DType::kI32, 1, op.past() == 0 ? op.sample_starts.cols : 2) && op.past() >= 0 &&
         op.window >= 0 && op.scale >= 0 && (!op.slopes || is(op.slopes, DType::kF32, 1, op.heads())) &&
         valid(op.dropout, op.q.rows) && (op.causal || (op.past() == 0 && !op.slopes)) &&
         (op.soft_cap == 0 || (op.soft_cap > 0 && !op.slopes)) && (!op.dropout || op.past() == 0) &&
         (op.block == 1 || (op.block > 1 && op.block <= op::Attention::kMaxBlock && !op.causal && op.window > 0));
}

bool valid(const op::AttentionBackward& op) {
  const op::Attention& forward = op.forward;
  return valid(forward) && forward.past() == 0 && alike(op.d_q, forward.q) && alike(op.d_k, forward.k) &&
         alike(op.d_v, forward.v) && alike(op.d_out, forward.out) && op.scratch.dtype == DType::kF32 &&
         op.scratch.dense() && op.scratch.size() >= forward.q.size() + forward.log_sum_exp.size();
}

bool valid(const op::Performer& op) {
  return is_float(op.q) && alike(op.k, op.q) && alike(op.v, op.q) && alike(op.out, op.q) && is_float(op.features) &&
         op.features.size() > 0 && op.features.rows <= op::Performer::kMostFeatures &&
         op.features.cols <= op::Performer::kMaxHeadSize && op.q.cols % op.features.cols == 0 &&
         is(op.statistics, DType::kF32, op.q.rows, op.heads() * op::Performer::kStatistics) &&
         is(op.sample_starts, DType::kI32, 1, op.sample_starts.cols) && op.epsilon >= 0;
}

bool valid(const op::PerformerBackward& op) {
  const Tensor& q = op.forward.q;
  return valid(op.forward) && alike(op.d_q, q) && alike(op.d_k, q) && alike(op.d_v, q) && alike(op.d_out, q);
}

bool valid(const op::AddSinks& op) {
  return is_float(op.out) && is_float(op.sinks, 1, op.log_sum_exp.cols) && op.out.cols % op.sinks.cols == 0 &&
         is(op.log_sum_exp, DType::kF32, op.out.rows, op.sinks.cols);
}

bool valid(const op::SinksBackward& op) {
  return valid(op.forward) && floats_of_one_shape(op.d_sinks, op.forward.sinks) && alike(op.d_out, op.forward.out);
}

bool valid(const op::Activation& op) {
  using enum op::Function;
  const bool needs_limit = op.function == kClamp || op.function == kSoftCap || op.function == kClampedSwish;
  return is_float(op.out) && is_float(op.in, op.out.rows, (op.gated() && !op.up ? 2 : 1) * op.out.cols) &&
         absent_or_of_shape(op.up, op.out) && (!needs_limit || op.limit > 0) &&
         (op.function != kClampedSwish || op.gated());
}

bool valid(const op::ActivationBackward& op) {
  return valid(op.forward()) && floats_of_one_shape(op.d_in, op.in) &&
         (op.up ? floats_of_one_shape(op.d_up, op.up) : !op.d_up);
}

bool valid(const op::RowWeights& weights, int64_t rows) {
  return is(weights.values, DType::kF32, 1, weights.slots ? weights.values.cols : rows) &&
         (!weights.slots || is(weights.slots, DType::kI32, 1, rows)) &&
         (!weights.count || is(weights.count, DType::kI32, 1, 1));
}

bool valid(const op::WeightedActivation& op) {
  return valid(op.activation) && valid(op.weights, op.activation.in.rows);
}

bool valid(const op::WeightedActivationBackward& op) {
  return valid(op.activation) && valid(op.weights, op.activation.in.rows) && alike(op.d_weights, op.weights.values);
}

bool valid(const op::CausalConv& op) {
  const int64_t taps = op.weight.cols;
  return floats_of_one_shape(op.out, op.in) && op.out.address != op.in.address &&
         is_float(op.weight, op.in.cols, taps) && op.weight.dense() && taps >= 1 && taps <= op::CausalConv::kMostTaps &&
         is(op.positions, DType::kI32, 1, op.in.rows) &&
         (!op.history || (is(op.history, op.in.dtype, taps - 1, op.in.cols) && !op.backward));
}

bool valid(const op::CausalConvGradient& op) {
  return valid(op::CausalConv{op.d_out, op.in, op.d_weight, op.positions});
}

bool valid(const op::DeltaGates& op) {
  return is_float(op.log_rate, 1, op.bias.cols) && is_float(op.bias, 1, op.bias.cols) &&
         is_float(op.in, op.in.rows, 2 * op.bias.cols) && is(op.gates, DType::kF32, op.in.rows, op.in.cols);
}

bool valid(const op::DeltaGatesBackward& op) {
  const op::DeltaGates& forward = op.forward;
  return valid(forward) && floats_of_one_shape(op.d_in, forward.in) && alike(op.d_gates, forward.gates) &&
         absent_or_of_shape(op.d_log_rate, forward.bias) && absent_or_of_shape(op.d_bias, forward.bias);
}

bool valid(const op::DeltaRule& op, bool backward = false) {
  constexpr int64_t kMost = op::DeltaRule::kMaxHeadSize;
  return is_float(op.q) && alike(op.k, op.q) && is(op.v, op.q.dtype, op.q.rows, op.v.cols) && alike(op.out, op.v) &&
         op.heads() > 0 && is(op.gates, DType::kF32, op.q.rows, 2 * op.heads()) && op.key_size > 0 &&
         op.key_size <= kMost && op.k.cols % op.key_size == 0 && op.heads() % op.key_heads() == 0 &&
         op.v.cols % op.heads() == 0 && op.value_size() <= kMost &&
         is(op.sample_starts, DType::kI32, 1, op.state ? 2 : op.sample_starts.cols) &&
         (!op.state || is(op.state, DType::kF32, op.heads() * op.key_size, op.value_size())) &&
         op.scratch.dtype == DType::kF32 && op.scratch.dense() &&
         op.scratch.size() >= DeltaScratch::size(DeltaScratch::sizes_of(op), backward);
}

bool valid(const op::DeltaRuleBackward& op) {
  const op::DeltaRule& forward = op.forward;
  return valid(forward, /*backward=*/true) && !forward.state && alike(op.d_q, forward.q) && alike(op.d_k, forward.k) &&
         alike(op.d_v, forward.v) && alike(op.d_gates, forward.gates) && alike(op.d_out, forward.out);
}

bool valid(const op::Route& op) {
  const int64_t experts = op.logits.cols;
  const int64_t chosen = op.choices.cols;
  return is(op.logits, DType::kF32, op.logits.rows, experts) && experts <= op::Route::kMostExperts && chosen >= 1 &&
         chosen <= std::min(experts, op::Route::kMostChosen) && op.tokens >= 0 && op.tokens <= op.logits.rows &&
         is(op.choices, DType::kI32, std::max(op.choices.rows, op.logits.rows), chosen) && op.choices.dense() &&
         is(op.weights, DType::kF32, op.choices.rows, chosen) && op.weights.dense() && op.logit_scale > 0 &&
         (!op.expert_scale || is_float(op.expert_scale, 1, experts)) && absent_or_of_shape(op.spread, op.logits) &&
         (!op.usage || is(op.usage, DType::kF32, op.logits.rows, 2 * experts));
}

bool valid(const op::RouteBackward& op) {
  const Tensor& logits = op.forward.logits;
  return valid(op.forward) && floats_of_one_shape(op.d_logits, logits) && alike(op.d_weights, op.forward.weights) &&
         absent_or_of_shape(op.d_spread, logits) && (!op.scale_terms || alike(op.scale_terms, logits)) &&
         (!op.d_probabilities || alike(op.d_probabilities, logits));
}

bool valid(const op::BalanceLoss& op) {
  const int64_t experts = op.d_probabilities.cols;
  return is(op.total, DType::kF64, 1, 1) && is(op.d_probabilities, DType::kF32, op.usage.rows, experts) &&
         experts <= op::Route::kMostExperts && is(op.usage, DType::kF32, op.usage.rows, 2 * experts) &&
         is(op.sample_starts, DType::kI32, 1, op.sample_starts.cols);
}

bool valid(const op::ExpertGroups& groups) {
  return is(groups.starts, DType::kI32, 1, groups.starts.cols) && groups.experts() >= 1 &&
         groups.experts() <= op::Route::kMostExperts;
}

bool valid(const op::SortByExpert& op) {
  const int64_t experts = op.starts.cols - 1;
  return valid(op::ExpertGroups{op.starts}) && op.choices.dtype == DType::kI32 && op.choices.dense() &&
         alike(op.rows, op.choices) && op.rows.dense() && is(op.slots, DType::kI32, 1, op.slots.cols) &&
         alike(op.tokens, op.slots) && op.slots.cols >= op.choices.rows * std::min(op.choices.cols, experts) &&
         (!op.load || is(op.load, DType::kF64, 1, experts));
}

bool valid(const op::SortedRows& rows) {
  return is_float(rows.values) && (!rows.tokens || is(rows.tokens, DType::kI32, 1, rows.rows()));
}

bool valid(const op::ExpertMatmul& op) {
  const DType dtype = op.in.values.dtype;
  const int64_t experts = op.groups.experts();
  const int64_t n = op.out.cols;
  const int64_t k = op.in.values.cols;
  return valid(op.groups) && valid(op.in) && is(op.out, dtype, op.in.rows(), n) &&
         (op.transpose ? is(op.weights, dtype, experts * n, k) : is(op.weights, dtype, experts * k, n)) &&
         (!op.bias || (is(op.bias, dtype, 1, experts * n) && op.scale == 1));
}

bool valid(const op::ExpertWeightGradient& op) {
  const DType dtype = op.in.values.dtype;
  return valid(op.groups) && valid(op.in) && valid(op.d_out) && op.d_out.rows() == op.in.rows() &&
         op.d_out.values.dtype == dtype &&
         is_float(op.d_weights, op.groups.experts() * op.d_out.values.cols, op.in.values.cols) &&
         op.d_weights.dense() && (op.d_weights.dtype == dtype || op.d_weights.dtype == DType::kF32);
}

bool valid(const op::ExpertBiasGradient& op) {
  return valid(op.groups) && is_float(op.d_out) && is_float(op.d_bias, 1, op.groups.experts() * op.d_out.cols);
}

bool valid(const op::CombineRows& op) {
  return is_float(op.in) && is_float(op.out, op.rows.rows, op.in.cols) && op.rows.dtype == DType::kI32 &&
         op.rows.dense() && op.rows.cols <= op::Route::kMostChosen;
}

bool valid(const op::SummariseLogits& op) {
  return is_float(op.logits) && op.logits.cols > 0 && is(op.targets, DType::kI32, 1, op.logits.rows) &&
         is(op.summary, DType::kF32, op.logits.rows, op::SummariseLogits::kColumns);
}

bool valid(const op::CrossEntropy& op) {
  const int64_t rows = op.targets.cols;
  return rows > 0 && is(op.targets, DType::kI32, 1, rows) &&
         is(op.whole, DType::kF32, rows, op::SummariseLogits::kColumns) &&
         is(op.summaries, DType::kF32, op.summaries.rows, op.whole.cols) && op.summaries.rows % rows == 0 &&
         is(op.totals, DType::kF64, 1, op::CrossEntropy::kTotals) &&
         (!op.weights || is(op.weights, DType::kF32, 1, rows)) &&
         (!op.log_probabilities || is(op.log_probabilities, DType::kF32, 1, rows));
}

bool valid(const op::PairLoss& op) {
  const int64_t pairs = op.scores.rows;
  return is(op.totals, DType::kF64, 1, 2) && alike(op.rewards, op.totals) && is(op.scores, DType::kF32, pairs, 2) &&
         absent_or_of_shape(op.d_scores, op.scores) && is(op.pairs, DType::kF32, pairs, op::PairLoss::kColumns) &&
         op.beta > 0 && pairs > 0;
}

bool valid(const op::ClassLoss& op) {
  return is(op.totals, DType::kF64, 1, 2) && is(op.counts, DType::kF64, op::ClassLoss::kCounts, op.logits.cols) &&
         op.logits.dtype == DType::kF32 && op.logits.size() > 0 && alike(op.labels, op.logits) &&
         absent_or_of_shape(op.d_logits, op.logits) &&
         (op.class_weights
              ? is(op.class_weights, DType::kF32, 1, op.logits.cols) && op.form == op::ClassLoss::Form::kSingleLabel
              : op.smoothing == 0);
}

bool valid(const op::CachedAttention& op) {
  const int64_t rows = op.q.rows;
  const int64_t size = op.head_size;
  return is_float(op.q) && alike(op.out, op.q) && size > 0 && size <= op::Attention::kMaxHeadSize &&
         op.q.cols % size == 0 && op.kv.cols % (2 * size) == 0 && op.kv_heads() > 0 &&
         op.heads() % op.kv_heads() == 0 && op.heads() / op.kv_heads() <= op::Attention::max_group(size) &&
         is(op.kv, op.q.dtype, rows, op.cache.cols) && op.cache.dtype == op.q.dtype &&
         is(op.log_sum_exp, DType::kF32, rows, op.heads()) &&
         is(op.runs, DType::kI32, rows, op::CachedAttention::kColumns) && op.runs.dense() && op.window >= 0 &&
         (!op.slopes || is(op.slopes, DType::kF32, 1, op.heads())) && op.soft_cap >= 0;
}

bool valid(const op::DrawTokens& op) {
  return is_float(op.logits) && op.logits.cols > 0 && is(op.ids, DType::kI32, 1, op.logits.rows) &&
         alike(op.keys, op.ids) && op.temperature >= 0 && op.top_p > 0 && op.top_p <= 1;
}

bool valid(const op::CrossEntropyBackward& op) {
  return valid(op.summary()) && (!op.weights || is(op.weights, DType::kF32, 1, op.logits.rows)) && op.soft_cap >= 0;
}

bool valid(const Segments& segments, const Tensor& flat) {
  return flat.rows == 1 && !segments.empty() && std::ranges::all_of(segments, [&](const Segment& segment) {
           return segment.offset >= 0 && segment.offset + segment.size <= flat.cols;
         });
}

bool valid(const op::Accumulate& op) { return valid(op.segments, op.sum) && floats_of_one_shape(op.sum, op.in); }

bool valid(const op::SumSquares& op) {
  return valid(op.segments, op.in) && is_float(op.in) && is(op.total, DType::kF64, 1, 1) &&
         op.total.place == op.in.place;
}

bool valid_step(const auto& op) {
  return valid(op.segments, op.master) && floats_of_one_shape(op.mean, op.master) &&
         floats_of_one_shape(op.gradient, op.master) && absent_or_of_shape(op.rounded, op.master);
}
bool valid(const op::AdamW& op) {
  return valid_step(op) && floats_of_one_shape(op.variance, op.master) && op.step >= 1;
}
bool valid(const op::Lion& op) { return valid_step(op); }

template <class Typed>
void check(const Typed& op) {
  // The function's signature names the op.
  expect(valid(op), "the op's shapes and dtypes follow device/ops.h", __PRETTY_FUNCTION__);
}

}  // namespace

void check_contract(const Op& op) {
  std::visit([](const auto& typed) { check(typed); }, op);
}

}  // namespace trireme
