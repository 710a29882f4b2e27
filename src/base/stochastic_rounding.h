#pragma once

#include <cstdint>
#include <span>

#include "base/dtype.h"
#include "base/random.h"

namespace trireme {

// Moves each value to one of its two neighbours in `dtype`, with the chances that leave its expectation unchanged.
// Rounding to nearest would drop every change of less than half a step, which is most of a light fine-tune.
// `values[i]` takes draw `first + i`. A value that `dtype` holds exactly, or that is not finite, stays as it is.
void round_stochastically(std::span<float> values, DType dtype, const RandomStream& random, int64_t first);

}  // namespace trireme
