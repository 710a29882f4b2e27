#pragma once

#include "model/linear.h"

namespace trireme {

// The branch of a residual connection on one rank: from the normed stream [L, W] to what is added to the stream.
// A returned tensor lies in a buffer of TensorParallel or in scratch, and holds until the next sublayer starts.
class Sublayer {
 public:
  Sublayer() = default;
  Sublayer(const Sublayer&) = delete;
  Sublayer& operator=(const Sublayer&) = delete;
  virtual ~Sublayer() = default;

  // The forward pass is in two parts, since a recomputation may do without the second.
  virtual void forward(const LayerPass& pass, const Tensor& in) = 0;
  virtual Tensor project_out(const LayerPass& pass) = 0;
  // Makes again what it reserved as Keep::kWithoutRecomputation.
  virtual void recompute_cheap_part(const LayerPass& /*pass*/) {}
  // Returns the gradient of `in`, whose values it reads only if `needs_input`.
  virtual Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) = 0;
  virtual bool needs_input() const = 0;
};

}  // namespace trireme
