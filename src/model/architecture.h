#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/rope.h"

namespace trireme {

// The matrices and vectors that the model computes with. A fused one is several parameters, stacked by rows.
enum class Slot {
  kTable,  // the embedding or the output head
  kFinalNorm,
  kAttentionNorm,
  kMlpNorm,
  kQkv,
  kAttentionOut,
  kGateUp,
  kDown,
  kQkvBias,
  kAttentionOutBias,
  kGateUpBias,
  kDownBias,
  kCount,
};

// What a family calls its tensors in Hugging Face files, without ".weight" and ".bias".
struct TensorNames {
  std::string embedding;
  std::string final_norm;
  std::string head;
  std::string block;  // followed by the block's number and a dot, then one of the names below
  std::string attention_norm;
  std::string query;
  std::string key;
  std::string value;
  std::string attention_out;
  std::string mlp_norm;
  std::string gate;
  std::string up;
  std::string down;
  std::string derived;  // the ending of tensors that old files hold but that follow from the config
};

// Further ids that each token has, such as its segment. They get an embedding of their own.
struct IdChannel {
  std::string name;  // of the data's column
  int64_t size = 0;
};

// A model, as a description. A family is a function that fills this in from config.json.
struct Architecture {
  std::string family;
  TensorNames names;

  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t mlp_width = 0;
  float norm_epsilon = 0;
  Rope rope;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tied_head = false;
  int64_t padding_id = -1;  // its embedding row gets no gradient from the lookup, as in torch.nn.Embedding
  float initial_deviation = 0;
  int64_t max_positions = 0;
  bool masked_lm = false;  // attention goes both ways, and a token predicts itself rather than the next
  std::vector<IdChannel> channels;
};

}  // namespace trireme
