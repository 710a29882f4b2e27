#pragma once

#include <span>

#include "device/cpu/matmul.h"

namespace trireme::cpu {

// For a few tokens times a large weight, as in decoding. The weight is read once, where it lies; oneDNN would first
// copy it into another layout, which takes longer than the arithmetic. Returns false for any other matmul.
bool run_if_few_rows(const op::Matmul& op, std::span<Multiplier> per_thread, Workspace workspace);

}  // namespace trireme::cpu
