#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "device/ops.h"
#include "model/rope.h"

namespace trireme {

// What a family calls its modules in Hugging Face files: their tensors' names without ".weight" and ".bias".
struct TensorNames {
  std::string base;  // the start of most names, which files of a model without its head leave out
  std::string embedding;
  std::string positions;
  std::string embedding_norm;  // with post-norm
  std::string final_norm;      // without
  std::string transform;       // a masked LM's projection before its head
  std::string transform_norm;
  std::string head;
  std::string head_bias;  // a masked LM's; files may have it here, or in `head`, or in both

  std::string block;           // followed by the block's number and a dot, then one of the names below
  std::string attention_norm;  // the one that feeds attention; with post-norm it is named as part of the block before
  std::string query;           // these three are equal if the files hold them as one tensor
  std::string key;
  std::string value;
  std::string query_norm;
  std::string key_norm;
  std::string attention_out;
  std::string mlp_norm;
  std::string gate;
  std::string up;
  std::string down;
  bool transposed = false;  // the blocks' matrices are stored as [inputs, outputs]

  std::vector<std::string> derived;  // the endings of buffers that old files hold but that follow from the config

  bool operator==(const TensorNames&) const = default;
};

// Further ids that each token has, such as its segment. They get an embedding of their own.
struct IdChannel {
  std::string name;  // of the data's column
  int64_t size = 0;
  std::string module;
  bool is_new = false;  // the model's files do not have it

  bool operator==(const IdChannel&) const = default;
};

struct Biases {
  bool qkv = false;
  bool attention_out = false;
  bool mlp = false;
  bool norm = false;

  bool operator==(const Biases&) const = default;
};

struct DropoutRates {
  float embedding = 0;
  float attention = 0;  // on the softmax's weights
  float residual = 0;   // on what attention and the MLP add to the stream

  bool operator==(const DropoutRates&) const = default;
};

// Matrices that start from scratch are normal. Norms start at 1, and biases at 0.
struct Initialiser {
  float deviation = 0;
  bool by_fan_in = false;    // divides the deviation by the root of a matrix's inputs
  float residual_gain = 1;   // multiplies it for the projections that add to the stream
  std::string unknown_kind;  // where the config asks for another way, which matters only from scratch

  bool operator==(const Initialiser&) const = default;
};

// Low-rank adapters: a projection's weight counts as W + scale B A, of which A and B train.
struct Lora {
  int64_t rank = 0;  // 0 for none
  double alpha = 0;
  float dropout = 0;
  bool rank_stabilised = false;
  std::vector<std::string> targets;  // endings of modules' names; empty for all the blocks' projections
  std::vector<int32_t> tokens;       // ids, in rising order, whose rows of the embedding and the head train too

  explicit operator bool() const { return rank > 0; }
  float scale() const;
  bool operator==(const Lora&) const = default;
};

// A model, as a description. A family is a function that fills this in from config.json.
struct Architecture {
  std::string family;
  std::string model_class;           // its language model in Transformers, for a config's `architectures`
  bool runs_in_transformers = true;  // false if that class would load the weights and compute something else
  TensorNames names;

  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t mlp_width = 0;
  int64_t max_positions = 0;

  float norm_epsilon = 0;
  bool centred_norm = false;  // LayerNorm, not RMSNorm
  bool post_norm = false;     // the residual path goes through the norms
  op::Function activation = op::Function::kSilu;
  bool gated = true;
  Biases bias;
  DropoutRates dropout;

  // Positions come from at most one of these three.
  Rope rope;
  std::vector<float> alibi_slopes;  // per head
  int64_t learned_positions = 0;    // rows of their table
  int64_t first_position = 0;       // the row of a sample's first token

  bool masked_lm = false;        // attention goes both ways, and a token predicts itself rather than the next
  std::vector<int64_t> windows;  // per block, or empty: how many keys a query sees; 0 for all
  float score_scale = 0;         // 0 for 1 / sqrt(head_size)
  bool scale_by_depth = false;   // block i divides its scores by i + 1
  float qkv_limit = 0;           // queries, keys and values are clamped to it, unless it is 0
  bool head_norms = false;       // each head of the queries and keys is normed

  std::vector<IdChannel> channels;
  int64_t padding_id = -1;  // its embedding row gets no gradient from the lookup, as in torch.nn.Embedding
  bool tied_head = false;
  op::Function transform_activation = op::Function::kGelu;
  float logit_scale = 1;
  Initialiser initialiser;

  // What a job changes.
  int64_t stored_vocabulary = 0;  // rows in the model's files, if the tables have grown since
  bool stored_tied = false;       // the model's files tie the tables, so an untied head starts as a copy
  bool has_new_tokens = false;    // so the tables train in full even with adapters
  Lora lora;
  std::vector<std::string> frozen;  // see `is_frozen_by`

  int64_t window_of(int64_t block) const { return windows.empty() ? 0 : windows[block]; }
  // In one block's matrices.
  int64_t block_weights() const { return width * (2 * (heads + key_heads) * head_size + (gated ? 3 : 2) * mlp_width); }

  bool operator==(const Architecture&) const = default;
};

// Whether the two give the same logits from the same weights. What matters only in training is left out.
bool infers_alike(Architecture a, Architecture b);

}  // namespace trireme
