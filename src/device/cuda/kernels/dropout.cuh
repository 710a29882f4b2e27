#pragma once

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {

// A DropMask for device code, with what is the same for every element worked out.
struct Dropper {
  explicit Dropper(const DropMask& mask)
      : active(mask), key(scramble(mask.key, 1)), threshold(mask.threshold()), gain(mask.gain()), tokens(mask.tokens) {}

  TRIREME_DEVICE uint32_t row_key(int32_t token, int64_t head) const {
    return scramble(static_cast<uint32_t>(head), scramble(static_cast<uint32_t>(token), key));
  }
  // What an element is multiplied by.
  TRIREME_DEVICE float factor(uint32_t key_of_row, int64_t feature) const {
    return scramble(static_cast<uint32_t>(feature), key_of_row) >> 1 >= threshold ? gain : 0;
  }

  bool active;
  uint32_t key;
  uint32_t threshold;
  float gain;
  Tensor tokens;  // may be absent unless `active`
};

}  // namespace trireme::cuda::kernels
