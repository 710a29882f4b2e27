#pragma once

#include <span>

#include "device/cpu/matmul.h"

namespace trireme::cpu {

// Runs the matmuls of a low-rank adapter that oneDNN is slow at: those on a part of a fused projection's columns,
// and gradients with few columns. Returns false, having done nothing, for any other.
bool run_if_thin(const op::Matmul& op, std::span<Multiplier> per_thread, Workspace workspace);

}  // namespace trireme::cpu
