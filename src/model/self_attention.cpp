#include "model/self_attention.h"

namespace trireme {

SelfAttention::SelfAttention(Arena& arena, const Architecture& architecture, const LocalSizes& sizes,
                             const PassSettings& pass, int tensor_rank)
    : device_(arena.device()), architecture_(architecture), sizes_(sizes), first_head_(tensor_rank * sizes.heads) {
  if (!architecture.rope.frequencies.empty())
    rope_table_ = arena.take(Use::kWorkspace, DType::kF32, pass.positions, architecture.head_size);
  if (!architecture.alibi_slopes.empty()) slopes_ = arena.take(Use::kWorkspace, DType::kF32, 1, sizes.heads);
  if (!pass.backward) return;
  d_attended_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens, sizes.queries);
  d_qkv_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens, sizes.qkv());
  const AttentionSizes largest{pass.dtype,
                               pass.tokens,
                               sizes.heads,
                               sizes.key_heads,
                               architecture.head_size,
                               slopes_ || architecture.dropout.attention > 0};
  scratch_ = arena.take(Use::kWorkspace, DType::kF32, 1, attention_scratch_size(pass.attention, largest));
}

void SelfAttention::prepare() {
  if (rope_table_) device_.upload(rope_table_, architecture_.rope.table(rope_table_.rows).data());
  if (slopes_) device_.upload(slopes_, &architecture_.alibi_slopes[first_head_]);
}

void SelfAttention::forward(const BlockPass& pass, const Tensor& cache) {
  const Tensor& qkv = pass.a.qkv;
  if (architecture_.qkv_limit > 0) device_.run(op::Activation{qkv, qkv, op::Function::kClamp, architecture_.qkv_limit});
  if (architecture_.head_norms) {
    device_.run(op::Copy{pass.a.unnormed, queries_and_keys_of(qkv)});
    device_.run(head_norm(pass, Slot::kQueryNorm));
    device_.run(head_norm(pass, Slot::kKeyNorm));
  }
  if (rope_table_) device_.run(op::Rope{queries_and_keys_of(qkv), pass.tokens.positions, rope_table_});
  if (cache) device_.run(op::Copy{cache.row_range(cache.rows - qkv.rows, qkv.rows), keys_and_values_of(qkv)});
  device_.run(attention(pass, cache ? cache : keys_and_values_of(qkv)));
}

Tensor SelfAttention::backward(const BlockPass& pass) {
  const Tensor& qkv = pass.a.qkv;
  const Tensor d_qkv = d_qkv_.first_rows(qkv.rows);
  device_.run(op::AttentionBackward{.d_q = queries_of(d_qkv),
                                    .d_k = keys_of(d_qkv),
                                    .d_v = keys_and_values_of(d_qkv).col_range(sizes_.keys, sizes_.keys),
                                    .scratch = scratch_,
                                    .d_out = d_attended(pass),
                                    .forward = attention(pass, keys_and_values_of(qkv))});
  if (rope_table_)
    device_.run(op::Rope{queries_and_keys_of(d_qkv), pass.tokens.positions, rope_table_, /*backward=*/true});
  if (architecture_.head_norms) {
    for (const Slot slot : {Slot::kQueryNorm, Slot::kKeyNorm}) {
      const Tensor d_heads = slot == Slot::kQueryNorm ? queries_of(d_qkv) : keys_of(d_qkv);
      op::NormBackward norm = pass.layer.norm_backward(slot, head_norm(pass, slot), d_heads, d_heads);
      norm.accumulate = false;
      device_.run(norm);
    }
  }
  // `qkv` is still as it was clamped, since no family also rotates or norms it.
  if (architecture_.qkv_limit > 0)
    device_.run(op::ActivationBackward{d_qkv, d_qkv, qkv, op::Function::kClamp, architecture_.qkv_limit});
  return d_qkv;
}

op::Norm SelfAttention::head_norm(const BlockPass& pass, Slot slot) const {
  const BlockActivations& a = pass.a;
  return slot == Slot::kQueryNorm
             ? pass.layer.norm(slot, architecture_, queries_of(a.qkv), a.query_scale, queries_of(a.unnormed))
             : pass.layer.norm(slot, architecture_, keys_of(a.qkv), a.key_scale, keys_of(a.unnormed));
}

op::Attention SelfAttention::attention(const BlockPass& pass, const Tensor& keys_and_values) const {
  op::Attention op{.out = pass.a.attended,
                   .log_sum_exp = pass.a.log_sum_exp,
                   .q = queries_of(pass.a.qkv),
                   .k = keys_and_values.col_range(0, sizes_.keys),
                   .v = keys_and_values.col_range(sizes_.keys, sizes_.keys),
                   .sample_starts = pass.tokens.sample_starts,
                   .head_size = architecture_.head_size,
                   .causal = !architecture_.masked_lm,
                   .window = architecture_.window_of(pass.index),
                   .scale = architecture_.score_scale,
                   .slopes = slopes_,
                   .dropout = pass.tokens.drop_mask(architecture_.dropout.attention, pass.index, DropSite::kAttention),
                   .first_head = first_head_};
  if (architecture_.scale_by_depth) op.scale = op.score_scale() / static_cast<float>(pass.index + 1);
  return op;
}

}  // namespace trireme
