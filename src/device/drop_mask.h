#pragma once

#include <cstdint>

#include "base/tensor.h"
#include "device/dither.h"

namespace trireme {

// Which elements dropout keeps. That depends on `key`, the row's token and the logical feature, and not on where
// they lie, so every layout drops the same elements and the backward pass needs no stored mask.
struct DropMask {
  float rate = 0;    // in [0, 1); 0 keeps everything
  uint32_t key = 0;  // of the seed, the update and the site
  Tensor tokens;     // [1, T] int32: for each row, a number that stands for its sample and position

  explicit operator bool() const { return rate > 0; }
  float gain() const { return 1 / (1 - rate); }

  // Every back end computes exactly this. Outside attention there is one head, and inside it a feature is the
  // key's position in its sample.
  uint32_t row_key(int32_t token, int64_t head) const {
    return scramble(static_cast<uint32_t>(head), scramble(static_cast<uint32_t>(token), scramble(key, 1)));
  }
  uint32_t threshold() const { return static_cast<uint32_t>(rate * 0x1p31F); }
  bool keeps(uint32_t row_key, int64_t feature) const {
    return scramble(static_cast<uint32_t>(feature), row_key) >> 1 >= threshold();
  }
};

}  // namespace trireme
