#pragma once

#include "step/settings.h"

namespace trireme {

// How many of the `wanted` texts a data-parallel rank generates at once, with a cache that leaves room for the rest.
// `gpu_bytes` is 0 on a CPU, where the answer does not depend on the machine, since it decides how results are rounded.
DecodingLimits limit_decoding(const DecodingLimits& wanted, const StepSettings& settings, int64_t gpu_bytes);

}  // namespace trireme
