#include "model/activations.h"

namespace trireme {

LocalSizes::LocalSizes(const Architecture& architecture, int tensor_degree)
    : degree(tensor_degree),
      heads(architecture.heads / degree),
      queries(heads * architecture.head_size),
      keys(architecture.key_heads / degree * architecture.head_size),
      mlp(architecture.mlp_width / degree),
      vocabulary(divide_up(architecture.vocabulary, degree)) {}

BlockActivations BlockActivations::first(int64_t tokens, int degree) const {
  BlockActivations part = *this;
  for (Tensor* t : {&part.qkv, &part.attended, &part.log_sum_exp, &part.gate_up, &part.activated})
    *t = t->first_rows(tokens);
  for (Tensor* t :
       {&part.input, &part.middle, &part.attention_in, &part.attention_scale, &part.mlp_in, &part.mlp_scale}) {
    *t = t->first_rows(tokens / degree);
  }
  return part;
}

void Flight::upload(Device& device, const TokenArrays<std::span<const int32_t>>& values) {
  const auto put = [&](const Tensor& buffer, std::span<const int32_t> array) {
    const Tensor used = buffer.col_range(0, std::ssize(array));
    device.upload(used, array.data());
    return used;
  };
  tokens = {{put(room.ids, values.ids), put(room.positions, values.positions),
             put(room.sample_starts, values.sample_starts), put(room.target_rows, values.target_rows),
             put(room.target_ids, values.target_ids)}};
}

std::vector<Flight> take_flights(Arena& arena, const Architecture& architecture, const LocalSizes& sizes,
                                 const PassSettings& pass, int64_t count, int64_t blocks) {
  const int64_t all = pass.tokens;
  const int64_t local = pass.tokens / sizes.degree;
  const int64_t width = architecture.width;
  const bool keep_products = pass.backward && pass.recompute != Recompute::kFull;
  const bool keep_the_rest = pass.backward && pass.recompute == Recompute::kNone;

  // Each block starts as a copy of the one before it, and replaces what must be its own.
  BlockActivations block;
  const auto renew = [&](Tensor& tensor, bool keep, DType dtype, int64_t rows, int64_t cols) {
    if (keep || !tensor) tensor = arena.take(Use::kActivations, dtype, rows, cols);
  };
  std::vector<Flight> flights(count);
  for (Flight& flight : flights) {
    Tokens& room = flight.room;
    for (Tensor* array : {&room.ids, &room.positions, &room.sample_starts, &room.target_rows, &room.target_ids}) {
      renew(*array, true, DType::kI32, 1, all + 1);
    }
    for (int64_t i = 0; i < blocks; ++i) {
      renew(block.input, pass.backward, DType::kF32, local, width);
      renew(block.qkv, keep_products, pass.dtype, all, sizes.qkv());
      renew(block.attended, keep_products, pass.dtype, all, sizes.queries);
      renew(block.log_sum_exp, keep_products, DType::kF32, all, sizes.heads);
      renew(block.middle, keep_products, DType::kF32, local, width);
      renew(block.gate_up, keep_products, pass.dtype, all, 2 * sizes.mlp);
      renew(block.attention_in, keep_the_rest, pass.dtype, local, width);
      renew(block.attention_scale, keep_the_rest, DType::kF32, local, 1);
      renew(block.mlp_in, keep_the_rest, pass.dtype, local, width);
      renew(block.mlp_scale, keep_the_rest, DType::kF32, local, 1);
      renew(block.activated, keep_the_rest, pass.dtype, all, sizes.mlp);
      flight.blocks.push_back(block);
    }
    renew(flight.output, true, DType::kF32, local, width);
  }
  return flights;
}

}  // namespace trireme
