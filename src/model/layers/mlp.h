#pragma once

#include <string>

#include "device/ops.h"
#include "model/layers/spec.h"

namespace trireme {

// down(activation(up x)), or with a gate, down(activation(gate x) * up x).
struct MlpSpec {
  struct Modules {
    std::string gate;  // empty for none; equal to `up` if the files hold both as one tensor, the gate first
    std::string up;
    std::string down;

    bool operator==(const Modules&) const = default;
  };

  Modules modules;
  int64_t width = 0;  // F
  op::Function activation = op::Function::kSilu;
  bool bias = false;
  float dropout = 0;         // on the input of `down`
  bool drops_first = false;  // or else on that of the activation, if there is no gate

  bool is_gated() const { return !modules.gate.empty(); }

  // See LayerSpec.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Sublayer> build(LayerContext& context) const;
  double weights_per_token(int64_t stream_width) const;
  static double mixing_flops(int64_t /*length*/) { return 0; }
  bool splits_over(int degree) const { return width % degree == 0; }
  std::vector<NamedSize> sizes() const { return {{"MLP width", width}}; }

  bool operator==(const MlpSpec&) const = default;
};

}  // namespace trireme
