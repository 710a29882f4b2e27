#include "model/activations.h"

#include <algorithm>

namespace trireme {
namespace {

// What any block needs of a projection. Flights are not tied to blocks.
struct Needs {
  int64_t thin_cols = 0;
  bool input = false;  // for the gradient of its weight, or of an adapter
};

Needs needs_of(const ParameterTable& table, Slot slot) {
  Needs needs;
  for (int layer = 0; layer < table.layer_count(); ++layer) {
    const Layer::Module& module = table.layer(layer)[slot];
    needs.thin_cols = std::max(needs.thin_cols, module[Kind::kAdapterIn].rows);
    needs.input |= module[Kind::kWeight].trains || !module.adapted.empty();
  }
  return needs;
}

}  // namespace

LocalSizes::LocalSizes(const Architecture& architecture, int tensor_degree)
    : degree(tensor_degree),
      heads(architecture.heads / degree),
      key_heads(architecture.key_heads / degree),
      queries(heads * architecture.head_size),
      keys(key_heads * architecture.head_size),
      mlp(architecture.mlp_width / degree),
      vocabulary(divide_up(architecture.vocabulary, degree)) {}

BlockActivations BlockActivations::first(int64_t tokens, int degree) const {
  BlockActivations part = *this;
  for (Tensor* t : {&part.qkv, &part.unnormed, &part.query_scale, &part.key_scale, &part.attended, &part.log_sum_exp,
                    &part.gate_up, &part.activated}) {
    if (*t) *t = t->first_rows(tokens);
  }
  for (Tensor* t :
       {&part.input, &part.middle, &part.attention_in, &part.attention_scale, &part.mlp_in, &part.mlp_scale}) {
    *t = t->first_rows(tokens / degree);
  }
  return part;
}

DropMask Tokens::drop_mask(float rate, int64_t block, DropSite site) const {
  if (!draws || rate == 0) return {};
  return {rate, static_cast<uint32_t>(block) << 8 | static_cast<uint32_t>(site), draws};
}

bool has_dropout(const Architecture& architecture) {
  const DropoutRates& rates = architecture.dropout;
  return std::max({rates.embedding, rates.attention, rates.residual, architecture.lora.dropout}) > 0;
}

void Flight::upload(Device& device, const TokenArrays<std::span<const int32_t>>& values,
                    std::span<const float> target_weights) {
  const auto put = [&](const Tensor& buffer, auto array) {
    if (array.empty()) return Tensor{};
    const Tensor used = buffer.col_range(0, std::ssize(array));
    device.upload(used, array.data());
    return used;
  };
  tokens = {
      {put(room.ids, values.ids), put(room.positions, values.positions), put(room.sample_starts, values.sample_starts),
       put(room.target_rows, values.target_rows), put(room.target_ids, values.target_ids),
       put(room.channel_ids, values.channel_ids), put(room.draws, values.draws)},
      put(room.target_weights, target_weights)};
}

std::vector<Flight> take_flights(Arena& arena, const Architecture& architecture, const ParameterTable& table,
                                 const LocalSizes& sizes, const PassSettings& pass, int64_t count, int64_t blocks) {
  const int64_t all = pass.tokens;
  const int64_t local = pass.tokens / sizes.degree;
  const int64_t width = architecture.width;
  const bool keep_products = pass.backward && pass.recompute != Recompute::kFull;
  const bool keep_the_rest = pass.backward && pass.recompute == Recompute::kNone;
  const Needs qkv = needs_of(table, Slot::kQkv);
  const Needs attention_out = needs_of(table, Slot::kAttentionOut);
  const Needs gate_up = needs_of(table, Slot::kGateUp);
  const Needs down = needs_of(table, Slot::kDown);

  // Each block starts as a copy of the one before it, and replaces what must be its own.
  BlockActivations block;
  const auto renew = [&](Tensor& tensor, bool keep, DType dtype, int64_t rows, int64_t cols) {
    if (cols > 0 && (keep || !tensor)) tensor = arena.take(Use::kActivations, dtype, rows, cols);
  };
  std::vector<Flight> flights(count);
  for (Flight& flight : flights) {
    Tokens& room = flight.room;
    for (Tensor* array : {&room.ids, &room.positions, &room.sample_starts, &room.target_rows, &room.target_ids}) {
      renew(*array, true, DType::kI32, 1, all + 1);
    }
    renew(room.channel_ids, true, DType::kI32, 1, all * std::ssize(architecture.channels));
    renew(room.draws, true, DType::kI32, 1, has_dropout(architecture) ? all : 0);
    renew(room.target_weights, true, DType::kF32, 1, pass.weighs_targets ? all : 0);
    for (int64_t i = 0; i < blocks; ++i) {
      renew(block.input, pass.backward, DType::kF32, local, width);
      renew(block.thin_qkv, pass.backward, pass.dtype, all, qkv.thin_cols);
      renew(block.thin_attention_out, pass.backward, pass.dtype, all, attention_out.thin_cols);
      renew(block.thin_gate_up, pass.backward, pass.dtype, all, gate_up.thin_cols);
      renew(block.thin_down, pass.backward, pass.dtype, all, down.thin_cols);
      renew(block.qkv, keep_products, pass.dtype, all, sizes.qkv());
      if (architecture.head_norms) {
        renew(block.unnormed, keep_products, pass.dtype, all, sizes.queries + sizes.keys);
        renew(block.query_scale, keep_products, DType::kF32, all, sizes.heads);
        renew(block.key_scale, keep_products, DType::kF32, all, sizes.key_heads);
      }
      renew(block.attended, keep_products, pass.dtype, all, sizes.queries);
      renew(block.log_sum_exp, keep_products, DType::kF32, all, sizes.heads);
      renew(block.middle, keep_products, DType::kF32, local, width);
      renew(block.gate_up, keep_products, pass.dtype, all, (architecture.gated ? 2 : 1) * sizes.mlp);
      renew(block.attention_in, keep_the_rest && qkv.input, pass.dtype, local, width);
      renew(block.attention_scale, keep_the_rest, DType::kF32, local, 1);
      renew(block.mlp_in, keep_the_rest && gate_up.input, pass.dtype, local, width);
      renew(block.mlp_scale, keep_the_rest, DType::kF32, local, 1);
      renew(block.activated, keep_the_rest && down.input, pass.dtype, all, sizes.mlp);
      flight.blocks.push_back(block);
    }
    renew(flight.output, true, DType::kF32, local, width);
  }
  return flights;
}

}  // namespace trireme
