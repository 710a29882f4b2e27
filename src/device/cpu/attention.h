#pragma once

#include <span>

#include "device/cpu/matmul.h"

namespace trireme::cpu {

// Attention a tile at a time, so that the score matrix never exists. `per_thread` multiplies each thread's tiles.
void run(const op::Attention& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::AttentionBackward& op, std::span<Multiplier> per_thread, Workspace workspace);

}  // namespace trireme::cpu
