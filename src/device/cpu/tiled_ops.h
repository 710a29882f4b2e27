#pragma once

// The ops that each thread works through in tiles, with matmuls of its own.

#include <span>

#include "device/cpu/matmul.h"

namespace trireme::cpu {

// The keys in one task of attention's backward pass: fewer than usual if a large team would lack tasks.
int64_t keys_in_task(const op::Attention& op, int threads);

void run(const op::Attention& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::AttentionBackward& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::Performer& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::PerformerBackward& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::DeltaRule& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::DeltaRuleBackward& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::ExpertMatmul& op, std::span<Multiplier> per_thread, Workspace workspace);
void run(const op::ExpertWeightGradient& op, std::span<Multiplier> per_thread, Workspace workspace);

}  // namespace trireme::cpu
