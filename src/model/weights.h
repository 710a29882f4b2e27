#pragma once

#include "base/tensor.h"

namespace trireme {

// How the model gets at a unit's weights and returns its gradients. Replication, ZeRO and offload all hide behind
// this. Tensors are a unit's whole flat buffer, in device memory.
class Weights {
 public:
  Weights() = default;
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  virtual ~Weights() = default;

  // A hint that `unit` will be acquired next.
  virtual void prefetch(int unit) = 0;
  // In the precision of the products; valid until `release`. The units of at most two layers are held at once.
  virtual Tensor acquire(int unit) = 0;
  virtual void release(int unit) = 0;

  // For a unit that trains: an fp32 buffer to add its gradients to, valid until `hand_over`. A table and one other
  // unit may be open at a time.
  virtual Tensor gradients(int unit) = 0;
  virtual void hand_over(int unit) = 0;
};

}  // namespace trireme
