#pragma once

// The ops that are vector kernels. Each is compiled for several instruction sets and chosen when first called.
// Sums are taken in an order fixed by the shapes and the thread count, so a run repeats bit for bit.

#include "device/cpu/workspace.h"
#include "device/ops.h"

namespace trireme::cpu {

void run(const op::Zero& op);
void run(const op::Copy& op);
void run(const op::Dequantize& op);
void run(const op::Add& op);
void run(const op::SumRows& op);
void run(const op::SumProducts& op, Workspace workspace);
void run(const op::Time2Vec& op);
void run(const op::Time2VecBackward& op, Workspace workspace);
void run(const op::GatherRows& op);
void run(const op::ScatterAddRows& op);
void run(const op::Scale& op);
void run(const op::Dropout& op);
void run(const op::Norm& op);
void run(const op::NormBackward& op, Workspace workspace);
void run(const op::Rope& op);
void run(const op::Activation& op);
void run(const op::ActivationBackward& op);
void run(const op::WeightedActivation& op);
void run(const op::WeightedActivationBackward& op);
void run(const op::AddSinks& op);
void run(const op::SinksBackward& op);
void run(const op::CausalConv& op);
void run(const op::CausalConvGradient& op);
void run(const op::DeltaGates& op);
void run(const op::DeltaGatesBackward& op);
void run(const op::Route& op);
void run(const op::RouteBackward& op);
void run(const op::BalanceLoss& op);
void run(const op::SortByExpert& op);
void run(const op::ExpertBiasGradient& op);
void run(const op::CombineRows& op);
void run(const op::SummariseLogits& op);
void run(const op::CrossEntropy& op);
void run(const op::CrossEntropyBackward& op);
void run(const op::PairLoss& op);
void run(const op::ClassLoss& op);
void run(const op::CachedAttention& op, Workspace workspace);
void run(const op::DrawTokens& op);
void run(const op::Accumulate& op);
void run(const op::SumSquares& op, Workspace workspace);
void run(const op::AdamW& op);
void run(const op::Lion& op);

// The instruction set that the kernels use on this machine: "AVX3", "AVX2", "NEON".
const char* vector_instructions();

}  // namespace trireme::cpu
