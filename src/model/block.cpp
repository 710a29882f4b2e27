#include "model/block.h"

namespace trireme {

Block::Block(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass,
             Projections& projections)
    : device_(arena.device()),
      architecture_(architecture),
      sizes_(sizes),
      recompute_(pass.recompute),
      projections_(projections),
      rope_table_(arena.take(Use::kWorkspace, DType::kF32, pass.positions, architecture.head_size)) {
  if (!pass.backward) return;
  d_attended_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens, sizes.queries);
  d_qkv_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens, sizes.qkv());
  attention_scratch_ = arena.take(Use::kWorkspace, DType::kF32, pass.tokens, sizes.queries + sizes.heads);
}

void Block::prepare() { device_.upload(rope_table_, architecture_.rope.table(rope_table_.rows).data()); }

void Block::forward(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a, const Tensor& output,
                    const Tensor& cache) {
  forward_to_activation(unit, tokens, a, cache);
  device_.run(op::Add{output, a.middle, projections_.contract(a.activated, unit.linear(Slot::kDown, Slot::kDownBias))});
}

void Block::forward_to_activation(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a,
                                  const Tensor& cache) {
  device_.run(attention_norm(unit, a));
  projections_.expand(a.qkv, a.attention_in, unit.linear(Slot::kQkv, Slot::kQkvBias));
  device_.run(op::Rope{rotated_of(a.qkv), tokens.positions, rope_table_});
  if (cache) device_.run(op::Copy{cache.row_range(cache.rows - a.qkv.rows, a.qkv.rows), keys_and_values_of(a.qkv)});
  device_.run(attention(tokens, a, cache ? cache : keys_and_values_of(a.qkv)));

  device_.run(op::RmsNorm{
      .out = a.mlp_in,
      .inverse_rms = a.mlp_scale,
      .sum = a.middle,
      .in = a.input,
      .addend = projections_.contract(a.attended, unit.linear(Slot::kAttentionOut, Slot::kAttentionOutBias)),
      .weight = unit.weight(Slot::kMlpNorm),
      .epsilon = architecture_.norm_epsilon});
  projections_.expand(a.gate_up, a.mlp_in, unit.linear(Slot::kGateUp, Slot::kGateUpBias));
  device_.run(op::SwiGlu{a.activated, a.gate_up});
}

void Block::recompute(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a) {
  if (recompute_ == Recompute::kFull) forward_to_activation(unit, tokens, a, {});
  if (recompute_ != Recompute::kSelective) return;
  device_.run(attention_norm(unit, a));
  device_.run(op::RmsNorm{.out = a.mlp_in,
                          .inverse_rms = a.mlp_scale,
                          .in = a.middle,
                          .weight = unit.weight(Slot::kMlpNorm),
                          .epsilon = architecture_.norm_epsilon});
  device_.run(op::SwiGlu{a.activated, a.gate_up});
}

void Block::backward(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a, const Tensor& d_stream) {
  recompute(unit, tokens, a);

  // The MLP's gradients overwrite the values that they are made from, which are in the cache by then.
  const Tensor& d_activated = a.activated;
  const Tensor& d_gate_up = a.gate_up;
  projections_.contract_backward(d_activated, d_stream, a.activated, unit.linear(Slot::kDown, Slot::kDownBias));
  device_.run(op::SwiGluBackward{d_gate_up, d_activated, a.gate_up});
  const Tensor d_mlp_in =
      projections_.expand_backward(d_gate_up, a.mlp_in, unit.linear(Slot::kGateUp, Slot::kGateUpBias));
  device_.run(op::RmsNormBackward{d_stream, unit.gradient(Slot::kMlpNorm), d_mlp_in, a.middle, a.mlp_scale,
                                  unit.weight(Slot::kMlpNorm)});

  const Tensor d_attended = d_attended_.first_rows(tokens.count());
  const Tensor d_qkv = d_qkv_.first_rows(tokens.count());
  projections_.contract_backward(d_attended, d_stream, a.attended,
                                 unit.linear(Slot::kAttentionOut, Slot::kAttentionOutBias));
  device_.run(op::AttentionBackward{.d_q = queries_of(d_qkv),
                                    .d_k = keys_and_values_of(d_qkv).col_range(0, sizes_.keys),
                                    .d_v = keys_and_values_of(d_qkv).col_range(sizes_.keys, sizes_.keys),
                                    .scratch = attention_scratch_.first_rows(tokens.count()),
                                    .d_out = d_attended,
                                    .forward = attention(tokens, a, keys_and_values_of(a.qkv))});
  device_.run(op::Rope{rotated_of(d_qkv), tokens.positions, rope_table_, /*backward=*/true});
  const Tensor d_attention_in =
      projections_.expand_backward(d_qkv, a.attention_in, unit.linear(Slot::kQkv, Slot::kQkvBias));
  device_.run(op::RmsNormBackward{d_stream, unit.gradient(Slot::kAttentionNorm), d_attention_in, a.input,
                                  a.attention_scale, unit.weight(Slot::kAttentionNorm)});
}

op::RmsNorm Block::attention_norm(const OpenUnit& unit, const BlockActivations& a) const {
  return {.out = a.attention_in,
          .inverse_rms = a.attention_scale,
          .in = a.input,
          .weight = unit.weight(Slot::kAttentionNorm),
          .epsilon = architecture_.norm_epsilon};
}

op::Attention Block::attention(const Tokens& tokens, const BlockActivations& a, const Tensor& keys_and_values) const {
  return {.out = a.attended,
          .log_sum_exp = a.log_sum_exp,
          .q = queries_of(a.qkv),
          .k = keys_and_values.col_range(0, sizes_.keys),
          .v = keys_and_values.col_range(sizes_.keys, sizes_.keys),
          .sample_starts = tokens.sample_starts,
          .head_size = architecture_.head_size};
}

}  // namespace trireme
