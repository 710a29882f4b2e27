#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace trireme::cpu {

// Scratch memory for the length of one op. It is passed by value, so what a callee takes is free again on return.
class Workspace {
 public:
  Workspace(uintptr_t address, int64_t bytes) : address_(address), bytes_(bytes) {}

  Tensor take(DType dtype, int64_t rows, int64_t cols) {
    const Tensor tensor{address_, dtype, Place::kDevice, rows, cols, cols};
    const int64_t taken = round_up(tensor.bytes(), kCacheLine);
    expect(taken <= bytes_, "an op fits the CPU's workspace");
    address_ += taken;
    bytes_ -= taken;
    return tensor;
  }

  // One of `parts` equal parts of what is left.
  Workspace part(int64_t index, int64_t parts) const {
    const int64_t each = bytes_ / parts / kCacheLine * kCacheLine;
    return {address_ + index * each, each};
  }

  void* data() const { return Tensor{.address = address_}.row(0); }
  int64_t bytes() const { return bytes_; }

 private:
  static constexpr int64_t kCacheLine = 64;

  uintptr_t address_;
  int64_t bytes_;
};

}  // namespace trireme::cpu
