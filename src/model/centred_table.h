#pragma once

#include <optional>
#include <vector>

#include "model/layers/norm.h"

namespace trireme {

class Arena;
class Device;

// A table that counts as its rows less their mean.
struct CentringSpec {
  std::vector<int32_t> zeroed_ids;  // in rising order. Their rows count as zeros, and are left out of the mean

  bool operator==(const CentringSpec&) const = default;
};

// A CentringSpec at work, on a table that one rank holds whole. Its tensors have the table's rows of padding, as zeros.
class CentredTable {
 public:
  CentredTable(Arena& arena, Buffers& buffers, const CentringSpec& spec, const Module& table);

  // Returns the centred table in fp32, which lies in `room()`.
  Tensor forward(const OpenLayer& layer) const;
  // Takes the gradient of that, from `room()`, into the table's own, which it overwrites unless `layer` accumulates.
  void backward(const OpenLayer& layer) const;

  const Tensor& room() const { return centred_; }

 private:
  // Centring is a projection, and so is its own backward pass.
  void centre(const Tensor& in) const;

  Device& device_;
  const Module& table_;
  float share_;  // of a row in the mean
  Tensor kept_;  // [1, rows]: 1 or 0
  Tensor centred_;
  Tensor sum_;
};

// A CentredTable's rows at a length of 1, with which a head's logits are cosines.
class UnitTable {
 public:
  UnitTable(Arena& arena, Buffers& buffers, const CentringSpec& spec, const Module& table, DType dtype, bool trains);

  // Returns them in the matmuls' dtype.
  Tensor forward(const OpenLayer& layer) const;
  // Where their gradient goes before `backward`, in fp32.
  const Tensor& gradient() const { return gradient_; }
  void backward(const OpenLayer& layer) const;

 private:
  Device& device_;
  CentredTable centred_;
  FixedNorm norm_;
  Tensor rows_;
  Tensor inverse_rms_;
  Tensor gradient_;
};

}  // namespace trireme
