#pragma once

#include <cstdint>

#include "base/window.h"

namespace trireme {

// Stochastic rounding to bf16: 16 random bits are added below the kept ones, and then cut off, so that a value is
// stored right on average. The bits depend on `key` and the element's logical index, not on who holds it.
struct Dither {
  static constexpr uint32_t kSpread = 0x9e3779b1U;
  static constexpr uint32_t kMix1 = 0x7feb352dU;
  static constexpr uint32_t kMix2 = 0x846ca68bU;

  uint32_t key = 0;
  Window window;

  // An op that stores several tensors numbers them, so that each gets bits of its own.
  uint32_t key_of(uint32_t tensor) const { return (key + tensor) * kMix2; }

  // Every back end computes exactly this.
  uint32_t bits(uint32_t tensor, int64_t logical_index) const {
    uint32_t x = (static_cast<uint32_t>(logical_index) * kSpread) ^ key_of(tensor);
    x = (x ^ (x >> 16)) * kMix1;
    x = (x ^ (x >> 15)) * kMix2;
    return x >> 16;
  }
};

}  // namespace trireme
