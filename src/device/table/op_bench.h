#pragma once

#include <span>
#include <string>
#include <vector>

#include "device/arena.h"

namespace trireme {

// One case of the op table, set up on one device. The same case gets the same inputs on every device.
class OpBench {
 public:
  // A tensor, and the one that holds the gradient with respect to it.
  struct Pair {
    Tensor value;
    Tensor gradient;
  };

  OpBench(Device& device, DType dtype, int64_t bytes);

  DType dtype() const { return dtype_; }

  // Tensors lie between margins of NaN, which `contents` includes: a stray read or write shows.
  Tensor input(DType dtype, int64_t rows, int64_t cols, float deviation = 1);
  Tensor input(int64_t rows, int64_t cols, float deviation = 1) { return input(dtype_, rows, cols, deviation); }
  Tensor given(DType dtype, int64_t rows, std::span<const float> values);
  Tensor output(DType dtype, int64_t rows, int64_t cols);  // NaN
  Tensor output(int64_t rows, int64_t cols) { return output(dtype_, rows, cols); }
  Tensor indices(const std::vector<int32_t>& values);
  Tensor scratch(int64_t rows, int64_t cols);  // fp32 NaN that is never compared

  void run(std::span<const Op> ops);
  std::vector<double> read(const Tensor& tensor) const;
  void write(const Tensor& tensor, std::span<const double> values);
  // Each tensor with its margins, as a row.
  const std::vector<Tensor>& contents() const { return contents_; }

  std::vector<Op> forward;
  std::vector<Op> backward;
  // For finite differences: `backward` adds to (or, over NaN, writes) the gradients of `variables`, for the sum of
  // `results` weighted by theirs. A result with no gradient has weight 1.
  std::vector<Pair> variables;
  std::vector<Pair> results;
  double flops = 0;  // of forward and backward, where a rate in FLOP/s means something

 private:
  Device& device_;
  DType dtype_;
  Arena arena_;
  std::vector<Tensor> contents_;
};

}  // namespace trireme
