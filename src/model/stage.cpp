#include "model/stage.h"

namespace trireme {

Stage::Stage(Arena& arena, Collectives& tensor_group, const Architecture& architecture, const ParameterTable& table,
             Weights& weights, const PassSettings& pass, bool has_head)
    : device_(arena.device()),
      architecture_(architecture),
      table_(table),
      weights_(weights),
      sizes_(architecture, tensor_group.size()),
      first_trained_layer_(table.first_trained_layer()),
      projections_(arena, tensor_group, architecture, sizes_, pass),
      embedding_(device_, architecture, table, weights, projections_, tensor_group.rank() * sizes_.vocabulary),
      block_(arena, architecture, sizes_, pass, projections_, tensor_group.rank()) {
  if (!has_head) return;
  head_.emplace(arena, tensor_group, architecture, sizes_, pass);
  normed_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens / sizes_.degree, architecture.width);
  norm_scale_ = arena.take(Use::kWorkspace, DType::kF32, normed_.rows, 1);
}

Tensor Stage::local_rows(const Tensor& stream, const Flight& flight) const {
  return stream.first_rows(flight.tokens.count() / sizes_.degree);
}

BlockPass Stage::pass_through(const BlockRange& range, int64_t i, const OpenLayer& layer, const Flight& flight) const {
  return {range.first + i, layer, flight.tokens, flight.blocks[i].first(flight.tokens.count(), sizes_.degree)};
}

void Stage::forward(const BlockRange& range, const Flight& flight, std::span<const Tensor> caches) {
  if (range.first == 0) embedding_.forward(flight.tokens, local_rows(flight.blocks[0].input, flight));
  Residual output;
  for (int64_t i = 0; i < range.count; ++i) {
    const int index = ParameterTable::block(range.first + i);
    const bool last = i + 1 == range.count;
    OpenLayer layer(weights_, table_.layer(index));
    if (!last) OpenLayer::prefetch(weights_, table_.layer(index + 1));
    if (last && range.end() == architecture_.blocks) OpenLayer::prefetch(weights_, table_.layer(table_.head()));
    output = block_.forward(pass_through(range, i, layer, flight), output, caches.empty() ? Tensor{} : caches[i]);
    layer.close();
  }
  device_.run(op::Add{local_rows(flight.output, flight), output.stream, output.branch});
}

void Stage::backward(const BlockRange& range, const Flight& flight, StreamGradient& d_stream) {
  for (int64_t i = range.count - 1; i >= 0; --i) {
    const int index = ParameterTable::block(range.first + i);
    if (index < first_trained_layer_) return;
    OpenLayer layer(weights_, table_.layer(index), OpenLayer::Access::kBoth);
    if (i > 0 && index > first_trained_layer_) OpenLayer::prefetch(weights_, table_.layer(index - 1));
    block_.backward(pass_through(range, i, layer, flight), d_stream);
    layer.close();
  }
  if (range.first == 0 && first_trained_layer_ < ParameterTable::block(0)) embedding_.backward(flight.tokens, d_stream);
}

op::Norm Stage::final_norm(const OpenLayer& ending, const Flight& flight) const {
  return ending.norm(Slot::kFinalNorm, architecture_, local_rows(normed_, flight), local_rows(norm_scale_, flight),
                     local_rows(flight.output, flight));
}

// Returns all ranks' tokens [T, W].
Tensor Stage::hidden_state(const OpenLayer& ending, const Flight& flight) {
  device_.run(final_norm(ending, flight));
  return projections_.gather(local_rows(normed_, flight));
}

void Stage::score(const Flight& flight, const Tensor& totals) {
  OpenLayer ending(weights_, table_.layer(table_.ending()));
  const Tensor hidden = hidden_state(ending, flight);
  OpenLayer table(weights_, table_.layer(table_.head()));
  head_->score({ending, table}, flight.tokens, hidden, totals);
  table.close();
  ending.close();
}

Tensor Stage::logits(const Flight& flight) {
  OpenLayer ending(weights_, table_.layer(table_.ending()));
  const Tensor hidden = hidden_state(ending, flight);
  OpenLayer table(weights_, table_.layer(table_.head()));
  const Tensor logits = head_->logits({ending, table}, hidden, flight.tokens.target_rows);
  table.close();
  ending.close();
  return logits;
}

void Stage::learn(const Flight& flight, const Tensor& totals, float scale, StreamGradient& d_stream) {
  const Writes writes = flight.tokens.target_ids ? Writes::kMatrices : Writes::kSome;
  OpenLayer ending(weights_, table_.layer(table_.ending()), OpenLayer::Access::kBoth, writes);
  const Tensor hidden = hidden_state(ending, flight);
  const Tensor d_hidden = projections_.terms(hidden.rows);
  device_.run(op::Zero{d_hidden});
  OpenLayer table(weights_, table_.layer(table_.head()), OpenLayer::Access::kBoth, writes);
  head_->learn({ending, table}, flight.tokens, hidden, totals, scale, d_hidden);
  table.close();

  op::NormBackward through_norm = ending.norm_backward(Slot::kFinalNorm, final_norm(ending, flight), d_stream.values,
                                                       projections_.scatter(d_hidden));
  through_norm.accumulate = false;
  through_norm.rounded = d_stream.rounded = projections_.room_to_gather(d_stream.values);
  device_.run(through_norm);
  ending.close();
}

}  // namespace trireme
