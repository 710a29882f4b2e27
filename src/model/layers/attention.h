#pragma once

#include <optional>
#include <string>

#include "model/layers/norm.h"
#include "model/layers/spec.h"
#include "model/rope.h"

namespace trireme {

// Softmax self-attention with grouped KV heads. The fields that op::Attention has too mean the same there.
struct AttentionSpec {
  struct Modules {
    std::string query;  // these three are equal if the files hold them as one tensor
    std::string key;    // empty, as is the next, if they are borrowed
    std::string value;  // empty if the values are the keys as they are projected
    std::string out;

    bool operator==(const Modules&) const = default;
  };

  // A layer may use the finished keys and values of an earlier one; see CarryLayout.
  enum class Sharing { kNone, kLends, kBorrows };

  Modules modules;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  bool qkv_bias = false;
  bool out_bias = false;

  // These act on the projections in this order. A clamp goes with none of the others in any family.
  float qkv_limit = 0;                 // queries, keys and values are clamped to it, unless it is 0
  std::optional<NormSpec> query_norm;  // of each head
  std::optional<NormSpec> key_norm;    // with `query_norm`, unless the keys are borrowed
  bool norms_values = false;           // as the keys, but with no weights
  Rope rope;
  Sharing sharing = Sharing::kNone;
  int shared_kv = 0;  // which of the model's shared sets

  bool causal = true;
  int64_t window = 0;
  float scale = 0;
  float soft_cap = 0;
  std::vector<float> alibi_slopes;  // per head
  float dropout = 0;                // on the softmax's weights
  std::string sinks;                // their tensor, if there are any
  // The output is multiplied by the sigmoid of gates, which follow each head's queries in their projection.
  bool gates_output = false;

  // See LayerSpec.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Sublayer> build(LayerContext& context) const;
  double weights_per_token(int64_t width) const;
  double mixing_flops(int64_t length) const;
  // With more ranks than KV heads, each of those is replicated on the ranks that have its query heads.
  bool splits_over(int degree) const {
    return heads % degree == 0 && (kv_heads % degree == 0 || degree % kv_heads == 0);
  }
  std::vector<NamedSize> sizes() const { return {{"heads", heads}, {"KV heads", kv_heads}, {"head size", head_size}}; }

  bool operator==(const AttentionSpec&) const = default;
};

}  // namespace trireme
