#pragma once

#include <memory>

#include "device/cuda/gpu.h"

namespace trireme::cuda {

std::unique_ptr<Gpu> open_gpu(const GpuFacts& facts);

}  // namespace trireme::cuda
