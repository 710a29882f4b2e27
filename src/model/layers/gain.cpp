#include "model/layers/gain.h"

#include "device/device.h"
#include "model/open_layer.h"

namespace trireme {

Gain::Gain(Device& device, const GainSpec& spec, const Layer& layer) : device_(device), module_(layer[spec.tensor]) {}

void Gain::forward(const OpenLayer& layer, const Tensor& out, const Tensor& in) const {
  device_.run(op::Scale{out, in, 1, layer.weight(module_)});
}

void Gain::backward(const OpenLayer& layer, const Tensor& d_in, const Tensor& d_out, const Tensor& in) const {
  if (const Tensor d_gain = layer.gradient(module_)) device_.run(op::SumProducts{d_gain, d_out, in});
  forward(layer, d_in, d_out);
}

}  // namespace trireme
