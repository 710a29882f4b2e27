#pragma once

#include <optional>
#include <string>

#include "model/layers/mlp.h"
#include "model/layers/norm.h"

namespace trireme {

// The fields that op::Route has too mean the same there.
struct RouterSpec {
  std::string module;
  bool is_linear = false;  // in Transformers
  bool bias = false;
  int64_t chosen = 0;
  bool renormalise = true;
  float logit_scale = 1;
  std::string expert_scale;  // their tensor, if there are any

  bool operator==(const RouterSpec&) const = default;
};

// Gated MLPs of one shape.
struct ExpertsSpec {
  std::string module;
  int64_t count = 0;
  int64_t width = 0;  // F
  op::Function activation = op::Function::kSilu;
  float limit = 0;
  bool bias = false;
  bool transposed = false;  // in files, where the gates and the ups then take turns

  std::string gate_up() const { return module + ".gate_up_proj"; }
  std::string down() const { return module + ".down_proj"; }
  bool operator==(const ExpertsSpec&) const = default;
};

// A mixture of experts: the weighted sum of those that a router chooses for each token, and of a dense MLP if there is
// one. No token is ever dropped.
struct MoeSpec {
  // Gemma 4's, in whose sublayer each branch norms the stream for itself, and norms its own result.
  struct Norms {
    NormSpec router;  // its weight's name has no ending
    NormSpec experts_before;
    NormSpec experts_after;
    NormSpec dense_before;
    NormSpec dense_after;

    bool operator==(const Norms&) const = default;
  };

  RouterSpec router;
  ExpertsSpec experts;
  std::optional<MlpSpec> dense;
  std::string dense_gate;  // a projection to one number, whose sigmoid multiplies the dense MLP; empty for none
  std::optional<Norms> norms;

  // See LayerSpec.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Sublayer> build(LayerContext& context) const;
  double weights_per_token(int64_t width) const;
  static double mixing_flops(int64_t /*length*/) { return 0; }
  bool splits_over(int degree) const { return experts.count % degree == 0 && (!dense || dense->splits_over(degree)); }
  std::vector<NamedSize> sizes() const;

  bool operator==(const MoeSpec&) const = default;
};

}  // namespace trireme
