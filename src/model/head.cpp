#include "model/head.h"

#include <algorithm>

#include "base/threads.h"

namespace trireme {
namespace {

constexpr int64_t kRowGranule = 32;
constexpr int64_t kColumns = op::SummariseLogits::kColumns;

// The same on every rank, and few enough that the last rank, which has the fewest ids, can fill them all.
int64_t count_slices(int64_t vocabulary, int degree, int64_t most_ids) {
  const int64_t share = divide_up(vocabulary, degree);
  return std::min(divide_up(share, most_ids), divide_up(vocabulary - (degree - 1) * share, kVocabularyMultiple));
}

}  // namespace

Head::Head(Arena& arena, Collectives& group, const Architecture& architecture, const ParameterTable& table,
           const PassSettings& settings)
    : device_(arena.device()),
      group_(group),
      spec_(architecture.head),
      table_(table.layer(table.head()).modules.front()),
      bias_(table.layer(table.ending())[architecture.logit_bias_module()]),
      first_id_(group.rank() * table_[Kind::kWeight].rows),
      ids_(std::min(table_[Kind::kWeight].rows, architecture.vocabulary - first_id_)),
      slices_(count_slices(architecture.vocabulary, group.size(), settings.head_ids)),
      token_rows_(device_, table_, architecture.lora.tokens) {
  const int64_t rows = settings.head_rows;
  chosen_ = arena.take(Use::kWorkspace, settings.dtype, rows, architecture.width);
  d_chosen_ = arena.take(Use::kWorkspace, DType::kF32, settings.backward ? rows : 0, architecture.width);
  logits_ =
      arena.take(Use::kWorkspace, settings.dtype, rows, round_up(table_[Kind::kWeight].rows, kVocabularyMultiple));
  summaries_ = arena.take(Use::kWorkspace, DType::kF32, group.size() * slices_ * rows, kColumns);
  whole_ = arena.take(Use::kWorkspace, DType::kF32, rows, kColumns);
  if (spec_.transform) transform_.emplace(arena, *spec_.transform, table.layer(table.ending()), settings);
}

Head::Slice Head::slice(int64_t index, int64_t rows) const {
  const auto [first, last] = share_of(ids_, kVocabularyMultiple, index, slices_);
  return {first, last - first, logits_.view(rows, round_up(last - first, kVocabularyMultiple), rows * first)};
}

void Head::compute(const Layers& layers, const Slice& slice, const Tensor& chosen) {
  device_.run(op::Matmul{.out = slice.padded,
                         .a = chosen,
                         .b = slice.of(layers.table.padded_weight(table_)),
                         .transpose_b = true,
                         .bias = slice.of_bias(layers.ending.padded_weight(bias_, Kind::kBias)),
                         .scale = spec_.scale});
  if (spec_.soft_cap > 0)
    device_.run(op::Activation{slice.padded, slice.padded, op::Function::kSoftCap, spec_.soft_cap});
}

Tensor Head::logits(const Layers& layers, const Tensor& hidden, const Tensor& rows) {
  expect(slices_ == 1, "logits are asked of a head that is one slice");
  const Tensor chosen = chosen_.first_rows(rows.cols);
  const Slice all = slice(0, rows.cols);
  token_rows_.put_in_table(layers.table, first_id_);
  device_.run(op::GatherRows{chosen, hidden, rows});
  compute(layers, all, transform_ ? transform_->forward(layers.ending, chosen) : chosen);
  return all.logits();
}

void Head::score(const Layers& layers, const Tokens& tokens, const Tensor& hidden, const Tensor& totals) {
  score_and_backward(layers, tokens, hidden, totals, /*scale=*/0, /*d_hidden=*/{});
}

void Head::score_and_backward(const Layers& layers, const Tokens& tokens, const Tensor& hidden, const Tensor& totals,
                              float scale, const Tensor& d_hidden) {
  const int64_t all = tokens.target_ids.cols;
  if (all == 0) return;
  token_rows_.put_in_table(layers.table, first_id_);
  // Equal chunks, because each one reads and writes the whole table's gradient, however few rows it has.
  const int64_t chunk = std::min(logits_.rows, round_up(divide_up(all, divide_up(all, logits_.rows)), kRowGranule));

  for (int64_t first = 0; first < all; first += chunk) {
    const int64_t count = std::min(chunk, all - first);
    const Tensor rows = tokens.target_rows.col_range(first, count);
    const Targets targets{tokens.target_ids.col_range(first, count),
                          tokens.target_weights ? tokens.target_weights.col_range(first, count) : Tensor()};
    const Tensor chosen = chosen_.first_rows(count);
    device_.run(op::GatherRows{chosen, hidden, rows});
    const Tensor features = transform_ ? transform_->forward(layers.ending, chosen) : chosen;
    score_chunk(layers, features, targets, totals);
    if (!d_hidden) continue;
    const Tensor d_chosen = differentiate_chunk(layers, features, targets, scale * spec_.scale, first == 0);
    if (transform_) transform_->backward(layers.ending, chosen, d_chosen, first > 0 || layers.ending.accumulates());
    device_.run(op::ScatterAddRows{d_hidden, d_chosen, rows});
  }
}

void Head::score_chunk(const Layers& layers, const Tensor& chosen, const Targets& targets, const Tensor& totals) {
  const int64_t rows = chosen.rows;
  const Tensor summaries = summaries_.first_rows(group_.size() * slices_ * rows);
  for (int64_t i = 0; i < slices_; ++i) {
    const Slice s = slice(i, rows);
    compute(layers, s, chosen);
    device_.run(op::SummariseLogits{group_.slice_of(summaries).row_range(i * rows, rows), s.logits(), targets.ids,
                                    first_id_ + s.first});
  }
  group_.wait(group_.all_gather(summaries));
  device_.run(op::CrossEntropy{totals, whole_.first_rows(rows), summaries, targets.ids, targets.weights});
}

// Returns the gradient of `chosen`.
Tensor Head::differentiate_chunk(const Layers& layers, const Tensor& chosen, const Targets& targets, float scale,
                                 bool is_first) {
  const Tensor d_chosen = d_chosen_.first_rows(chosen.rows);
  const Tensor table = layers.table.padded_weight(table_);
  const Tensor d_table = layers.table.padded_gradient(table_);
  const Tensor d_bias = layers.ending.padded_gradient(bias_, Kind::kBias);
  // Each slice, on each rank, adds to only some of them.
  if (const Tensor d_rows = layers.table.gradient(table_, Kind::kTokenRows);
      d_rows && is_first && !layers.table.accumulates())
    device_.run(op::Zero{d_rows});
  for (int64_t i = 0; i < slices_; ++i) {
    const Slice s = slice(i, chosen.rows);
    device_.run(op::CrossEntropyBackward{s.logits(), whole_.first_rows(chosen.rows), targets.ids, first_id_ + s.first,
                                         scale, targets.weights, spec_.soft_cap});
    device_.run(op::Matmul{.out = d_chosen, .a = s.padded, .b = s.of(table), .accumulate = i > 0});
    if (d_bias) device_.run(op::SumRows{s.of_bias(d_bias), s.padded});
    token_rows_.add_head_gradient(layers.table, s.logits(), first_id_ + s.first, chosen);
    if (d_table)
      device_.run(op::Matmul{.out = s.of(d_table),
                             .a = s.padded,
                             .b = chosen,
                             .transpose_a = true,
                             .accumulate = !is_first || layers.table.accumulates()});
  }
  return d_chosen;
}

}  // namespace trireme
