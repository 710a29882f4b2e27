#pragma once

#include <string>

#include "base/tensor.h"

namespace trireme {

class Device;
class OpenLayer;
struct Layer;
struct Module;

// One number that trains, and multiplies a whole tensor: ReZero's, or ScaleNorm's.
struct GainSpec {
  std::string tensor;
  float initial_value = 0;

  bool operator==(const GainSpec&) const = default;
};

class Gain {
 public:
  Gain(Device& device, const GainSpec& spec, const Layer& layer);

  // `out` may be `in`.
  void forward(const OpenLayer& layer, const Tensor& out, const Tensor& in) const;
  // `d_in` may be `d_out`.
  void backward(const OpenLayer& layer, const Tensor& d_in, const Tensor& d_out, const Tensor& in) const;

 private:
  Device& device_;
  const Module& module_;
};

}  // namespace trireme
