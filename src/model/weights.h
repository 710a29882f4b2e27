#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace trireme {

// How much of a unit's gradients a backward pass writes.
enum class Writes {
  kMatrices,  // all of each matrix, by matmuls; it adds to the vectors
  kSome,      // it only adds, to vectors and by ScatterAddRows to tables, or does nothing
};

// Where a backward pass puts a unit's gradients. The buffer is bf16 only if each gradient is rounded into it once.
struct UnitGradients {
  Tensor values;
  bool accumulate = true;   // for each matrix's first matmul; if false, the matrices hold nothing yet
  uint32_t dither_key = 0;  // for ScatterAddRows
};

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
  // In the precision of the matmuls; valid until `release`. The units of at most two layers are held at once, and
  // only one of those may have quantised weights. The model only reads them, but for the rows of a frozen table that
  // TokenRows replaces before each use.
  virtual Tensor acquire(int unit) = 0;
  virtual void release(int unit) = 0;

  // For a unit that trains; valid until `reduce`. A table and one other layer's units may be open at a time.
  virtual UnitGradients gradients(int unit, Writes writes) = 0;
  virtual void reduce(int unit) = 0;
};

}  // namespace trireme
