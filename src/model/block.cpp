#include "model/block.h"

namespace trireme {

Block::Block(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass,
             Projections& projections, int tensor_rank)
    : device_(arena.device()),
      architecture_(architecture),
      recompute_(pass.recompute),
      recomputing_gathers_(pass.recompute == Recompute::kFull && sizes.degree > 1),
      projections_(projections),
      attention_(arena, architecture, sizes, pass, tensor_rank) {
  const int64_t local = pass.tokens / sizes.degree;
  if (architecture.post_norm) normed_ = arena.take(Use::kWorkspace, DType::kF32, local, architecture.width);
  if (pass.backward && architecture.dropout.residual > 0)
    d_branch_ = arena.take(Use::kWorkspace, pass.dtype, local, architecture.width);
}

Residual Block::forward(const BlockPass& pass, const Residual& before, const Tensor& cache) {
  const Tensor stream = forward_to_activation(pass, before, cache);
  return {stream, branch(pass, Slot::kDown, pass.a.activated)};
}

// Returns what the MLP's branch is added to.
Tensor Block::forward_to_activation(const BlockPass& pass, const Residual& before, const Tensor& cache) {
  const BlockActivations& a = pass.a;
  Tensor stream = normalise(pass, Slot::kAttentionNorm, before);
  projections_.expand(a.qkv, a.attention_in, linear(pass, Slot::kQkv));
  attention_.forward(pass, cache);

  stream = normalise(pass, Slot::kMlpNorm, {stream, branch(pass, Slot::kAttentionOut, a.attended)});
  projections_.expand(a.gate_up, a.mlp_in, linear(pass, Slot::kGateUp));
  device_.run(op::Activation{a.activated, a.gate_up, architecture_.activation});
  return stream;
}

void Block::recompute(const BlockPass& pass) {
  if (recompute_ == Recompute::kFull) forward_to_activation(pass, {}, {});
  if (recompute_ != Recompute::kSelective) return;
  normalise(pass, Slot::kAttentionNorm);
  normalise(pass, Slot::kMlpNorm);
  device_.run(op::Activation{pass.a.activated, pass.a.gate_up, architecture_.activation});
}

void Block::backward(const BlockPass& pass, StreamGradient& d_stream) {
  recompute(pass);
  if (recomputing_gathers_) d_stream.rounded = {};  // it lay in the buffer that was gathered into
  const BlockActivations& a = pass.a;

  // The MLP's gradients overwrite the values that they are made from, which are in the cache by then.
  const Tensor& d_activated = a.activated;
  const Tensor& d_gate_up = a.gate_up;
  branch_backward(pass, Slot::kDown, d_activated, d_stream, a.activated);
  device_.run(op::ActivationBackward{d_gate_up, d_activated, a.gate_up, architecture_.activation});
  const Tensor d_mlp_in = projections_.expand_backward(d_gate_up, a.mlp_in, linear(pass, Slot::kGateUp));
  normalise_backward(pass, Slot::kMlpNorm, d_stream, d_mlp_in);

  branch_backward(pass, Slot::kAttentionOut, attention_.d_attended(pass), d_stream, a.attended);
  const Tensor d_qkv = attention_.backward(pass);
  const Tensor d_attention_in = projections_.expand_backward(d_qkv, a.attention_in, linear(pass, Slot::kQkv));
  normalise_backward(pass, Slot::kAttentionNorm, d_stream, d_attention_in);
}

// Runs a norm, whose input is first set to `before` if that is given. Returns what the next branch is added to.
Tensor Block::normalise(const BlockPass& pass, Slot slot, const Residual& before) {
  const op::Norm plain = norm(pass, slot);
  op::Norm fused = plain;
  if (before.branch) {
    fused.sum = plain.in;
    fused.in = before.stream;
    fused.addend = before.branch;
  }
  if (!architecture_.post_norm) {
    device_.run(fused);
    return plain.in;
  }

  const DropMask mask = mask_after(pass, slot);
  fused.out = normed_.first_rows(plain.out.rows);
  if (!mask) fused.rounded = plain.out;
  device_.run(fused);
  if (mask) {
    device_.run(op::Dropout{fused.out, fused.out, mask});
    device_.run(op::Copy{plain.out, fused.out});
  }
  return fused.out;
}

void Block::normalise_backward(const BlockPass& pass, Slot slot, StreamGradient& d_stream, const Tensor& d_normed) {
  const Tensor& values = d_stream.values;
  op::NormBackward backward = pass.layer.norm_backward(slot, norm(pass, slot), values, d_normed);
  if (architecture_.post_norm) {
    backward.d_out = values;
    backward.accumulate = false;
    if (const DropMask mask = mask_after(pass, slot)) {
      device_.run(op::Add{values, values, d_normed});
      device_.run(op::Dropout{values, values, mask});
    } else {
      backward.d_rounded = d_normed;
    }
  }
  // With dropout on the branches, that op does the rounding.
  backward.rounded = d_stream.rounded = d_branch_ ? Tensor{} : projections_.room_to_gather(values);
  device_.run(backward);
}

// The last projection of a branch, and its dropout.
Tensor Block::branch(const BlockPass& pass, Slot slot, const Tensor& in) {
  const Tensor out = projections_.contract(in, linear(pass, slot));
  if (const DropMask mask = mask_after(pass, slot)) device_.run(op::Dropout{out, out, mask});
  return out;
}

void Block::branch_backward(const BlockPass& pass, Slot slot, const Tensor& d_in, const StreamGradient& d_stream,
                            const Tensor& in) {
  StreamGradient d_out = d_stream;
  if (const DropMask mask = mask_after(pass, slot)) {
    d_out = {d_branch_.first_rows(d_stream.values.rows)};
    device_.run(op::Dropout{d_out.values, d_stream.values, mask});
  }
  projections_.contract_backward(d_in, d_out, in, linear(pass, slot));
}

op::Norm Block::norm(const BlockPass& pass, Slot slot) const {
  const BlockActivations& a = pass.a;
  return slot == Slot::kAttentionNorm ? pass.layer.norm(slot, architecture_, a.attention_in, a.attention_scale, a.input)
                                      : pass.layer.norm(slot, architecture_, a.mlp_in, a.mlp_scale, a.middle);
}

Linear Block::linear(const BlockPass& pass, Slot slot) const {
  const OpenLayer& layer = pass.layer;
  Linear linear{layer.weight(slot), layer.weight(slot, Kind::kBias), layer.gradient(slot),
                layer.gradient(slot, Kind::kBias), layer.accumulates()};
  if (layer.layout()[slot].adapted.empty()) return linear;

  const BlockActivations& a = pass.a;
  const bool in_attention = slot == Slot::kQkv || slot == Slot::kAttentionOut;
  const bool expands = slot == Slot::kQkv || slot == Slot::kGateUp;
  linear.adapter = {
      .parts = layer.layout()[slot].adapted,
      .a = layer.weight(slot, Kind::kAdapterIn),
      .b = layer.weight(slot, Kind::kAdapterOut),
      .d_a = layer.gradient(slot, Kind::kAdapterIn),
      .d_b = layer.gradient(slot, Kind::kAdapterOut),
      .thin = in_attention ? (expands ? a.thin_qkv : a.thin_attention_out) : (expands ? a.thin_gate_up : a.thin_down),
      .mask = pass.tokens.drop_mask(architecture_.lora.dropout, pass.index, DropSite::kAdapters)};
  linear.adapter.mask.key += 4 * static_cast<uint32_t>(slot);  // a slot has fewer adapters than that
  return linear;
}

// For this rank's tokens. With post-norm, the embedding's dropout follows its norm, which is the first block's.
DropMask Block::mask_after(const BlockPass& pass, Slot slot) const {
  const auto mask = [&](float rate, DropSite site) {
    return projections_.own(pass.tokens.drop_mask(rate, pass.index, site));
  };
  if (slot == Slot::kAttentionOut) return mask(architecture_.dropout.residual, DropSite::kAttentionOut);
  if (slot == Slot::kDown) return mask(architecture_.dropout.residual, DropSite::kMlpOut);
  const bool is_embedding = slot == Slot::kAttentionNorm && pass.index == 0;
  return is_embedding ? mask(architecture_.dropout.embedding, DropSite::kEmbedding) : DropMask{};
}

}  // namespace trireme
