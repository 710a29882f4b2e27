#include "model/stage.h"

namespace trireme {

Stage::Stage(Arena& arena, Collectives& tensor_group, const Architecture& architecture, const ParameterTable& table,
             Weights& weights, const PassSettings& pass, bool has_head)
    : device_(arena.device()),
      architecture_(architecture),
      table_(table),
      weights_(weights),
      sizes_(architecture, tensor_group.size()),
      first_id_(tensor_group.rank() * sizes_.vocabulary),
      projections_(arena, tensor_group, pass, architecture.width),
      block_(arena, architecture, sizes_, pass, projections_) {
  if (!has_head) return;
  head_.emplace(arena, tensor_group, architecture, sizes_, pass);
  normed_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens / sizes_.degree, architecture.width);
  norm_scale_ = arena.take(Use::kWorkspace, DType::kF32, normed_.rows, 1);
}

Tensor Stage::local_rows(const Tensor& stream, const Flight& flight) const {
  return stream.first_rows(flight.tokens.count() / sizes_.degree);
}

void Stage::forward(const BlockRange& range, const Flight& flight, std::span<const Tensor> caches) {
  if (range.first == 0) embed(flight);
  for (int64_t i = 0; i < range.count; ++i) {
    const int unit = ParameterTable::block(range.first + i);
    const bool last = i + 1 == range.count;
    const OpenUnit open = for_forward(unit);
    if (!last) weights_.prefetch(unit + 1);
    if (last && range.end() == architecture_.blocks) weights_.prefetch(table_.head());
    block_.forward(open, flight.tokens, flight.blocks[i].first(flight.tokens.count(), sizes_.degree),
                   local_rows(last ? flight.output : flight.blocks[i + 1].input, flight),
                   caches.empty() ? Tensor{} : caches[i]);
    weights_.release(unit);
  }
}

void Stage::backward(const BlockRange& range, const Flight& flight, const Tensor& d_stream) {
  for (int64_t i = range.count - 1; i >= 0; --i) {
    const int unit = ParameterTable::block(range.first + i);
    const OpenUnit open = for_backward(unit);
    if (i > 0) weights_.prefetch(unit - 1);
    block_.backward(open, flight.tokens, flight.blocks[i].first(flight.tokens.count(), sizes_.degree), d_stream);
    weights_.release(unit);
    weights_.hand_over(unit);
  }
  if (range.first == 0) embed_backward(flight, d_stream);
}

// Each rank looks up the ids in its slice of the vocabulary, and the others' zeros complete the sum.
void Stage::embed(const Flight& flight) {
  const OpenUnit open = for_forward(ParameterTable::kEmbedding);
  weights_.prefetch(ParameterTable::block(0));
  const Tensor rows = projections_.terms(flight.tokens.count());
  device_.run(op::GatherRows{rows, open.weight(Slot::kTable), flight.tokens.ids, first_id_});
  weights_.release(ParameterTable::kEmbedding);
  device_.run(op::Copy{local_rows(flight.blocks[0].input, flight), projections_.scatter(rows)});
}

void Stage::embed_backward(const Flight& flight, const Tensor& d_stream) {
  const Tensor d_table =
      table_[ParameterTable::kEmbedding].view(weights_.gradients(ParameterTable::kEmbedding), Slot::kTable);
  device_.run(op::ScatterAddRows{d_table, projections_.gather(d_stream), flight.tokens.ids, first_id_,
                                 architecture_.padding_id});
  weights_.hand_over(ParameterTable::kEmbedding);
}

// Returns all ranks' tokens [T, W].
Tensor Stage::final_norm(const Flight& flight) {
  const Tensor normed = local_rows(normed_, flight);
  device_.run(op::RmsNorm{.out = normed,
                          .inverse_rms = local_rows(norm_scale_, flight),
                          .in = local_rows(flight.output, flight),
                          .weight = for_forward(table_.final_norm()).weight(Slot::kFinalNorm),
                          .epsilon = architecture_.norm_epsilon});
  weights_.release(table_.final_norm());
  return projections_.gather(normed);
}

void Stage::score(const Flight& flight, const Tensor& totals) {
  const Tensor hidden = final_norm(flight);
  head_->score(for_forward(table_.head()), flight.tokens, hidden, totals);
  weights_.release(table_.head());
}

Tensor Stage::logits(const Flight& flight) {
  const Tensor hidden = final_norm(flight);
  const Tensor logits = head_->logits(for_forward(table_.head()), hidden, flight.tokens.target_rows);
  weights_.release(table_.head());
  return logits;
}

void Stage::learn(const Flight& flight, const Tensor& totals, float scale, const Tensor& d_stream) {
  const Tensor hidden = final_norm(flight);
  const Tensor d_hidden = projections_.terms(hidden.rows);
  device_.run(op::Zero{d_hidden});
  head_->learn(for_backward(table_.head()), flight.tokens, hidden, totals, scale, d_hidden);
  weights_.release(table_.head());
  weights_.hand_over(table_.head());

  const OpenUnit norm = for_backward(table_.final_norm());
  device_.run(op::Zero{d_stream});
  device_.run(op::RmsNormBackward{d_stream, norm.gradient(Slot::kFinalNorm), projections_.scatter(d_hidden),
                                  local_rows(flight.output, flight), local_rows(norm_scale_, flight),
                                  norm.weight(Slot::kFinalNorm)});
  weights_.release(table_.final_norm());
  weights_.hand_over(table_.final_norm());
}

}  // namespace trireme
