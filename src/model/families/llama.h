#pragma once

// What the families that descend from Llama share: their keys, their names, and a block of attention and a gated MLP.

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {

// Of a family's config class. A size with none is required.
struct LlamaDefaults {
  int64_t max_positions;
  std::optional<int64_t> vocabulary;
  std::optional<int64_t> width;
  std::optional<int64_t> mlp_width;
  std::optional<int64_t> blocks;
  std::optional<int64_t> heads;
  std::optional<int64_t> kv_heads;
  std::optional<int64_t> head_size;
  double epsilon = 1e-6;
  int64_t padding_id = -1;
  bool tied = false;
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
};

// With the first of the family's ropes in every block, and no biases or windows.
Architecture read_llama_like(const Family::Source& source, const LlamaDefaults& defaults);

// Honours `attention_bias`.
void read_attention_bias(Architecture& a, const Json& config);
// Gives each head of the queries and keys a norm like the model's others.
void add_head_norms(Architecture& a);
// Gives the blocks that slide this window, which is 0 if the config has none in use; see read_blocks_of_type.
void set_windows(Architecture& a, const Json& config, int64_t window, const std::function<bool(int64_t)>& slides);
// For the families that ignore `layer_types`.
void set_one_window(Architecture& a, int64_t window);
// `sliding_window`: 0 for null, and `fallback` if it is absent.
int64_t read_window(const Json& config, int64_t fallback);

// Gemma's norms after each branch, and its name for that before the MLP.
void add_sandwich_norms(Architecture& a);

}  // namespace trireme
