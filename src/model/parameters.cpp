#include "model/parameters.h"

#include <algorithm>

#include "model/layer_builder.h"

namespace trireme {
namespace {

using enum Split;

std::string block_prefix(const Architecture& a, int64_t block) { return a.names.block + std::to_string(block) + "."; }

// A post-norm model is computed as if each norm began the next part: its stream carries the sums before they are
// normed. So the norm that feeds a block, or the head, is the last of the block before.
std::string norm_before(const Architecture& a, int64_t block) {
  if (a.post_norm) return block == 0 ? a.names.embedding_norm : block_prefix(a, block - 1) + a.names.attention_norm;
  return block == a.blocks ? a.names.final_norm : block_prefix(a, block) + a.names.attention_norm;
}

void describe_inputs(const Architecture& a, LayerBuilder& layer) {
  if (a.learned_positions > 0)
    layer.add_matrix(Slot::kPositions, kWhole, {{a.names.positions, a.learned_positions}}, a.width);
  LayerBuilder::Parts channels;
  for (const IdChannel& channel : a.channels) channels.push_back({channel.module, channel.size, channel.is_new});
  if (!channels.empty()) layer.add_matrix(Slot::kChannels, kWhole, channels, a.width);
}

void describe_block(const Architecture& a, int64_t index, LayerBuilder& layer) {
  const TensorNames& n = a.names;
  const std::string in = block_prefix(a, index);
  const int64_t queries = a.heads * a.head_size;
  const int64_t keys = a.key_heads * a.head_size;

  layer.add_norm(Slot::kAttentionNorm, norm_before(a, index), a.width);
  layer.add_projection(Slot::kQkv, kRows, {{in + n.query, queries}, {in + n.key, keys}, {in + n.value, keys}}, a.width,
                       a.bias.qkv);
  if (a.head_norms) {
    layer.add_norm(Slot::kQueryNorm, in + n.query_norm, a.head_size);
    layer.add_norm(Slot::kKeyNorm, in + n.key_norm, a.head_size);
  }
  layer.add_projection(Slot::kAttentionOut, kCols, {{in + n.attention_out, a.width}}, queries, a.bias.attention_out);

  LayerBuilder::Parts gate_up = {{in + n.up, a.mlp_width}};
  if (a.gated) gate_up.insert(gate_up.begin(), {in + n.gate, a.mlp_width});
  layer.add_norm(Slot::kMlpNorm, in + n.mlp_norm, a.width);
  layer.add_projection(Slot::kGateUp, kRows, gate_up, a.width, a.bias.mlp);
  layer.add_projection(Slot::kDown, kCols, {{in + n.down, a.width}}, a.mlp_width, a.bias.mlp);
}

void describe_ending(const Architecture& a, LayerBuilder& layer) {
  layer.add_norm(Slot::kFinalNorm, norm_before(a, a.blocks), a.width);
  if (!a.masked_lm) return;
  layer.add_matrix(Slot::kTransform, kWhole, {{a.names.transform, a.width}}, a.width);
  layer.add_bias(Slot::kTransform, kWhole, {{a.names.transform, a.width}});
  layer.add_norm(Slot::kTransformNorm, a.names.transform_norm, a.width);
  layer.add_bias(Slot::kLogits, kRows, {{a.tied_head ? a.names.head_bias : a.names.head, a.vocabulary}});
}

}  // namespace

std::string ending_of(Kind kind) {
  constexpr std::array kEndings = {".weight", ".bias", ".lora_A.weight", ".lora_B.weight",
                                   ".token_adapter.trainable_tokens_delta"};
  return kEndings[static_cast<size_t>(kind)];
}

std::vector<int64_t> Parameter::stored_shape() const {
  if (role != Role::kMatrix) return {stored.rows};
  return stored.transposed ? std::vector{cols, stored.rows} : std::vector{stored.rows, cols};
}

Window Parameter::window(int tensor_rank) const {
  const int64_t step = split == Split::kRows ? local_rows * cols : (split == Split::kCols ? local_cols : 0);
  return {.origin = tensor_rank * step, .cols = local_cols, .logical_cols = cols};
}

int64_t Parameter::held_size(int tensor_rank) const {
  const int64_t rows_before = split == Split::kRows ? tensor_rank * local_rows : 0;
  return std::clamp<int64_t>(rows - rows_before, 0, local_rows) * local_cols;
}

ParameterTable::ParameterTable(const Architecture& architecture, int tensor_degree)
    : ending_(block(architecture.blocks)), head_(architecture.tied_head ? kEmbedding : ending_ + 1) {
  const Architecture& a = architecture;
  for (int index = 0; index <= std::max(ending_, head_); ++index) {
    LayerBuilder layer(a, tensor_degree);
    if (index == kEmbedding || index == head_) {
      layer.add_table(index == kEmbedding ? a.names.embedding : a.names.head);
    } else if (index == kInputs) {
      describe_inputs(a, layer);
    } else if (index == ending_) {
      describe_ending(a, layer);
    } else {
      describe_block(a, index - block(0), layer);
    }
    layer.finish(layers_, units_);
  }
}

std::vector<const Parameter*> ParameterTable::parameters() const {
  std::vector<const Parameter*> all;
  for (const Unit& unit : units_) {
    for (const Parameter& parameter : unit.parameters) all.push_back(&parameter);
  }
  return all;
}

int ParameterTable::first_trained_layer() const {
  const auto first = std::ranges::find_if(units_, &Unit::trains);
  return first == units_.end() ? layer_count() : first->layer;
}

int64_t ParameterTable::parameter_count() const {
  int64_t count = 0;
  for (const Parameter* parameter : parameters()) count += parameter->size();
  return count;
}

int64_t ParameterTable::trained_count() const {
  int64_t count = 0;
  for (const Parameter* parameter : parameters()) count += parameter->trains ? parameter->size() : 0;
  return count;
}

}  // namespace trireme
