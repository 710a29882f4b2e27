#pragma once

#include <string>

#include "device/ops.h"

namespace trireme {

class OpenLayer;
struct Layer;
struct Module;

struct NormSpec {
  std::string module;
  float epsilon = 0;
  bool centred = false;  // LayerNorm, not RMSNorm
  bool bias = false;
  float weight_offset = 0;  // the gain is this plus the stored weight

  // The same norm under another name.
  NormSpec named(std::string name) const { return {std::move(name), epsilon, centred, bias, weight_offset}; }
  bool operator==(const NormSpec&) const = default;
};

// Makes a norm's ops from its layer's weights.
class Norm {
 public:
  Norm(const NormSpec& spec, const Layer& layer);

  op::Norm forward(const OpenLayer& layer, const Tensor& out, const Tensor& inverse_rms, const Tensor& in) const;
  // The op overwrites `d_in`, unless the caller sets `accumulate`.
  op::NormBackward backward(const OpenLayer& layer, const op::Norm& forward, const Tensor& d_in,
                            const Tensor& d_out) const;

 private:
  const NormSpec& spec_;
  const Module& module_;
};

}  // namespace trireme
