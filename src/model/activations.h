#pragma once

// The model's buffers. T is a microbatch's tokens, and L = T / tensor degree those whose residual stream this rank
// keeps. Other sizes are as in device/ops.h, for this rank's heads and share of the MLP.

#include <cstdint>
#include <span>
#include <vector>

#include "device/arena.h"
#include "model/parameters.h"

namespace trireme {

enum class Recompute { kNone, kSelective, kFull };

struct PassSettings {
  DType dtype = DType::kF32;  // of the products and their operands; the residual stream is always fp32
  int64_t tokens = 0;         // the most in a microbatch
  int64_t positions = 0;      // the most in a sample
  int64_t head_rows = 0;      // the most rows of logits at a time
  int64_t head_ids = 0;       // the most columns in one product of the head
  bool backward = true;
  bool weighs_targets = false;
  Recompute recompute = Recompute::kNone;
  AttentionBackend attention = AttentionBackend::kOwn;

  // Whether the head may add to its gradients more than once in a microbatch.
  bool chunks_head() const { return head_rows < tokens; }
};

// The widths that one tensor-parallel rank computes.
struct LocalSizes {
  LocalSizes(const Architecture& architecture, int tensor_degree);

  int64_t qkv() const { return queries + 2 * keys; }

  int degree;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;  // H * D
  int64_t keys;     // G * D
  int64_t mlp;
  int64_t vocabulary;  // rounded up
};

// What a block's forward pass writes and its backward pass reads. What a model does not use is not given.
struct BlockActivations {
  Tensor input;  // [L, W] fp32

  // Always kept: for each projection that has adapters, room for their products with A.
  Tensor thin_qkv;
  Tensor thin_attention_out;
  Tensor thin_gate_up;
  Tensor thin_down;

  // Kept unless recomputation is full.
  Tensor qkv;          // [T, (H + 2G) * D], as attention reads them
  Tensor unnormed;     // [T, (H + G) * D]: queries and keys before their heads' norms
  Tensor query_scale;  // [T, H] fp32
  Tensor key_scale;    // [T, G] fp32
  Tensor attended;     // [T, H * D]
  Tensor log_sum_exp;  // [T, H] fp32
  Tensor middle;       // [L, W] fp32: the residual stream after attention
  Tensor gate_up;      // [T, 2F], or [T, F] with no gate

  // Kept only without recomputation: these need no matrix product to make again.
  Tensor attention_in;     // [L, W], normed
  Tensor attention_scale;  // [L, 1] fp32
  Tensor mlp_in;           // [L, W], normed
  Tensor mlp_scale;        // [L, 1] fp32
  Tensor activated;        // [T, F]

  // The part that a microbatch of this many tokens uses.
  BlockActivations first(int64_t tokens, int degree) const;
};

// The gradient of the residual stream [L, W].
struct StreamGradient {
  Tensor values;   // fp32
  Tensor rounded;  // the same in the matmuls' dtype, if a norm's backward pass has just left it where they read it
};

// A microbatch's arrays of int32; see FlatMicrobatch.
template <class Array>
struct TokenArrays {
  Array ids;
  Array positions;
  Array sample_starts;
  Array target_rows;
  Array target_ids;
  Array channel_ids;
  Array draws;  // DropMask's tokens; empty in a pass that drops nothing
};

// Where in a block dropout falls. Each adapter has a site of its own, from kAdapters on.
enum class DropSite : uint32_t { kEmbedding, kAttention, kAttentionOut, kMlpOut, kAdapters };

struct Tokens : TokenArrays<Tensor> {
  Tensor target_weights;  // fp32, unless all targets count the same

  int64_t count() const { return ids.cols; }
  // For all T tokens.
  DropMask drop_mask(float rate, int64_t block, DropSite site) const;
};

bool has_dropout(const Architecture& architecture);

// What lives from a microbatch's forward pass through a run of blocks until its backward pass.
struct Flight {
  Tokens room;    // at full size
  Tokens tokens;  // the part of `room` in use
  std::vector<BlockActivations> blocks;
  Tensor output;  // [L, W] fp32

  void upload(Device& device, const TokenArrays<std::span<const int32_t>>& values,
              std::span<const float> target_weights = {});
};

// Takes `count` flights of `blocks` blocks from the arena. What is not kept is one buffer that all blocks share.
std::vector<Flight> take_flights(Arena& arena, const Architecture& architecture, const ParameterTable& table,
                                 const LocalSizes& sizes, const PassSettings& pass, int64_t count, int64_t blocks);

}  // namespace trireme
