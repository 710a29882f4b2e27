#pragma once

#include <cstdint>

#include "base/window.h"

namespace trireme {

inline constexpr uint32_t kScrambleSpread = 0x9e3779b1U;
inline constexpr uint32_t kScrambleMix1 = 0x7feb352dU;
inline constexpr uint32_t kScrambleMix2 = 0x846ca68bU;

// The random numbers of ops: a hash that is cheap in vector registers. Its high bits are the good ones.
constexpr uint32_t scramble(uint32_t index, uint32_t key) {
  uint32_t x = (index * kScrambleSpread) ^ key;
  x = (x ^ (x >> 16)) * kScrambleMix1;
  return (x ^ (x >> 15)) * kScrambleMix2;
}

// Stochastic rounding to bf16: 16 random bits are added below the kept ones, and then cut off, so that a value is
// stored right on average. The bits depend on `key` and the element's logical index, not on who holds it.
struct Dither {
  uint32_t key = 0;
  Window window;

  // An op that stores several tensors numbers them, so that each gets bits of its own.
  constexpr uint32_t key_of(uint32_t tensor) const { return (key + tensor) * kScrambleMix2; }

  // Every back end computes exactly this.
  uint32_t bits(uint32_t tensor, int64_t logical_index) const {
    return scramble(static_cast<uint32_t>(logical_index), key_of(tensor)) >> 16;
  }
};

}  // namespace trireme
