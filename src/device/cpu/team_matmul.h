#pragma once

#include <span>

#include "device/cpu/matmul.h"

namespace trireme::cpu {

// Shares a matmul out over the threads. Where each can be given whole rows of the output, that is faster than
// oneDNN's own division; the rest is left to `team`.
void run(const op::Matmul& op, Multiplier& team, std::span<Multiplier> per_thread, Workspace workspace);

}  // namespace trireme::cpu
