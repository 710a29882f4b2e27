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

Head::Head(Arena& arena, Buffers& buffers, Collectives& group, const Architecture& architecture,
           const ParameterTable& table, const PassSettings& settings)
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
  if (spec_.transform)
    transform_.emplace(arena, buffers, *spec_.transform, table.layer(table.ending()), settings.dtype, rows);
  if (spec_.unit_rows) unit_table_.emplace(arena, buffers, *spec_.unit_rows, table_, settings.dtype, settings.backward);
  if (table_[Kind::kAdapterIn].rows > 0) adapter_.emplace(arena, table_, architecture.lora, settings);
  if (settings.indices > 0) unread_totals_ = arena.take(Use::kWorkspace, DType::kF64, 1, op::CrossEntropy::kTotals);
}

Head::Slice Head::slice(int64_t index, int64_t rows) const {
  const auto [first, last] = share_of(ids_, kVocabularyMultiple, index, slices_);
  return {first, last - first, logits_.view(rows, round_up(last - first, kVocabularyMultiple), rows * first)};
}

// Equal chunks, because each one reads and writes the whole table's gradient, however few rows it has.
template <class Body>
void Head::for_each_chunk(const HeadPass& pass, const Body& body) {
  const int64_t all = pass.tokens.target_rows.cols;
  if (all == 0) return;
  token_rows_.put_in_table(pass.table, first_id_);
  matrix_ = unit_table_ ? unit_table_->forward(pass.table) : pass.table.padded_weight(table_);
  const int64_t most = std::min(logits_.rows, round_up(divide_up(all, divide_up(all, logits_.rows)), kRowGranule));
  for (int64_t first = 0; first < all; first += most) body(Chunk{first, std::min(most, all - first)});
}

void Head::drop(const HeadPass& pass, const Chunk& chunk, const Tensor& values, DropSite site) const {
  if (const Tensor draws = chunk.of(pass.tokens.target_draws); draws && spec_.dropout > 0)
    device_.run(op::Dropout{values, values, {spec_.dropout, static_cast<uint32_t>(site), draws}});
}

void Head::choose_rows(const HeadPass& pass, const Chunk& chunk) {
  const Tensor chosen = chosen_.first_rows(chunk.count);
  device_.run(op::GatherRows{chosen, pass.hidden, chunk.of(pass.tokens.target_rows)});
  drop(pass, chunk, chosen, DropSite::kHeadInput);
  features_ = transform_ ? transform_->forward(pass.ending, chosen) : chosen;
  drop(pass, chunk, features_, DropSite::kHeadFeatures);
  if (adapter_) adapter_->begin_chunk(pass.table, features_, chunk.of(pass.tokens.target_draws));
}

void Head::compute(const HeadPass& pass, const Slice& slice) {
  device_.run(op::Matmul{.out = slice.padded,
                         .a = features_,
                         .b = slice.of(matrix_),
                         .transpose_b = true,
                         .bias = slice.of_bias(pass.ending.padded_weight(bias_, Kind::kBias)),
                         .scale = spec_.scale});
  if (adapter_) adapter_->add_to(pass.table, slice.padded, slice.first, spec_.scale);
  if (spec_.soft_cap > 0)
    device_.run(op::Activation{slice.padded, slice.padded, op::Function::kSoftCap, spec_.soft_cap});
}

Tensor Head::logits(const HeadPass& pass) {
  const Slice all = slice(0, pass.tokens.target_rows.cols);
  expect(slices_ == 1 && all.padded.rows <= logits_.rows, "logits are asked of a head that is one slice and one chunk");
  for_each_chunk(pass, [&](const Chunk& chunk) {
    choose_rows(pass, chunk);
    compute(pass, all);
  });
  return all.logits();
}

void Head::cross_entropy(const HeadPass& pass, const Tensor& totals, float scale, const Tensor& weights) {
  for_each_chunk(pass, [&](const Chunk& chunk) {
    const op::CrossEntropy loss{.totals = totals, .weights = chunk.of(weights)};
    // With the whole vocabulary in one slice, the gradient's op summarises the logits as it reads them.
    if (pass.d_hidden && slices_ * group_.size() == 1) {
      choose_rows(pass, chunk);
      compute(pass, slice(0, chunk.count));
      differentiate_chunk(pass, chunk,
                          {.whole = summaries_, .scale = scale, .weights = loss.weights, .summarises = true});
      return join_summaries(pass, chunk, loss);
    }
    score_chunk(pass, chunk, loss);
    if (pass.d_hidden) differentiate_chunk(pass, chunk, {.whole = whole_, .scale = scale, .weights = loss.weights});
  });
}

void Head::log_probabilities(const HeadPass& pass, const Tensor& out) {
  for_each_chunk(pass, [&](const Chunk& chunk) {
    score_chunk(pass, chunk, {.totals = unread_totals_, .log_probabilities = chunk.of(out)});
  });
}

void Head::backward(const HeadPass& pass, float scale, const Tensor& weights) {
  if (weights.cols > logits_.rows) return cross_entropy(pass, unread_totals_, scale, weights);
  differentiate_chunk(pass, {0, weights.cols}, {.whole = whole_, .scale = scale, .weights = weights});
}

void Head::score_chunk(const HeadPass& pass, const Chunk& chunk, op::CrossEntropy loss) {
  const int64_t rows = chunk.count;
  const Tensor summaries = summaries_.first_rows(group_.size() * slices_ * rows);
  choose_rows(pass, chunk);
  for (int64_t i = 0; i < slices_; ++i) {
    const Slice s = slice(i, rows);
    compute(pass, s);
    device_.run(op::SummariseLogits{group_.slice_of(summaries).row_range(i * rows, rows), s.logits(),
                                    chunk.of(pass.tokens.target_ids), first_id_ + s.first});
  }
  group_.wait(group_.all_gather(summaries));
  join_summaries(pass, chunk, loss);
}

void Head::join_summaries(const HeadPass& pass, const Chunk& chunk, op::CrossEntropy loss) {
  loss.whole = whole_.first_rows(chunk.count);
  loss.summaries = summaries_.first_rows(group_.size() * slices_ * chunk.count);
  loss.targets = chunk.of(pass.tokens.target_ids);
  device_.run(loss);
}

void Head::differentiate_chunk(const HeadPass& pass, const Chunk& chunk, op::CrossEntropyBackward gradient) {
  gradient.whole = gradient.whole.first_rows(chunk.count);
  gradient.targets = chunk.of(pass.tokens.target_ids);
  gradient.scale *= spec_.scale;
  gradient.soft_cap = spec_.soft_cap;
  const bool is_first = chunk.first == 0;
  const Tensor d_chosen = d_chosen_.first_rows(chunk.count);
  const bool has_stand_in = unit_table_ && pass.table.gradient(table_);
  const Tensor d_table = has_stand_in ? unit_table_->gradient() : pass.table.padded_gradient(table_);
  const Tensor d_bias = pass.ending.padded_gradient(bias_, Kind::kBias);
  // Each slice, on each rank, adds to only some of them.
  if (const Tensor d_rows = pass.table.gradient(table_, Kind::kTokenRows);
      d_rows && is_first && !pass.table.accumulates())
    device_.run(op::Zero{d_rows});
  for (int64_t i = 0; i < slices_; ++i) {
    const Slice s = slice(i, chunk.count);
    gradient.logits = s.logits();
    gradient.first_id = first_id_ + s.first;
    device_.run(gradient);
    device_.run(op::Matmul{.out = d_chosen, .a = s.padded, .b = s.of(matrix_), .accumulate = i > 0});
    if (d_bias) device_.run(op::SumRows{s.of_bias(d_bias), s.padded});
    if (adapter_) adapter_->backward_slice(pass.table, s.padded, s.first, !is_first || pass.table.accumulates());
    token_rows_.add_head_gradient(pass.table, s.logits(), first_id_ + s.first, features_);
    if (d_table)
      device_.run(op::Matmul{.out = s.of(d_table),
                             .a = s.padded,
                             .b = features_,
                             .transpose_a = true,
                             .accumulate = !is_first || (pass.table.accumulates() && !has_stand_in)});
  }
  if (adapter_) adapter_->backward(pass.table, d_chosen, !is_first || pass.table.accumulates());
  if (has_stand_in && chunk.first + chunk.count == pass.tokens.target_rows.cols) unit_table_->backward(pass.table);
  drop(pass, chunk, d_chosen, DropSite::kHeadFeatures);
  if (transform_)
    transform_->backward(pass.ending, chosen_.first_rows(chunk.count), d_chosen,
                         !is_first || pass.ending.accumulates());
  drop(pass, chunk, d_chosen, DropSite::kHeadInput);
  device_.run(op::ScatterAddRows{pass.d_hidden, d_chosen, chunk.of(pass.tokens.target_rows)});
}

}  // namespace trireme
