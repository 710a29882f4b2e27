#pragma once

#include <string>

#include "device/ops.h"

namespace trireme {

class Buffers;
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

// An RMSNorm with no weights: its gain is one fixed number.
class FixedNorm {
 public:
  FixedNorm(Buffers& buffers, int64_t size, float epsilon, float gain = 1);
  // One that gives each row a length of 1, but for a row of zeros.
  static FixedNorm to_unit_length(Buffers& buffers, int64_t size);

  op::Norm forward(const Tensor& out, const Tensor& inverse_rms, const Tensor& in) const {
    return {.out = out,
            .inverse_rms = inverse_rms,
            .in = in,
            .weight = zeros_,
            .epsilon = epsilon_,
            .weight_offset = gain_};
  }
  // The op turns `gradient` from that of the output into that of the input.
  static op::NormBackward backward(const op::Norm& forward, const Tensor& gradient);

 private:
  Tensor zeros_;
  float epsilon_;
  float gain_;
};

}  // namespace trireme
