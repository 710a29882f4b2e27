#pragma once

#include "device/ops.h"

// Each op, on memory that the host can reach.

namespace trireme::reference {

void run(const op::Zero& op);
void run(const op::Copy& op);
void run(const op::Dequantize& op);
void run(const op::Add& op);
void run(const op::Matmul& op);
void run(const op::SumRows& op);
void run(const op::SumProducts& op);
void run(const op::Time2Vec& op);
void run(const op::Time2VecBackward& op);
void run(const op::GatherRows& op);
void run(const op::ScatterAddRows& op);
void run(const op::Scale& op);
void run(const op::Dropout& op);

void run(const op::Norm& op);
void run(const op::NormBackward& op);

void run(const op::Rope& op);
void run(const op::Attention& op);
void run(const op::AttentionBackward& op);
void run(const op::Performer& op);
void run(const op::PerformerBackward& op);
void run(const op::AddSinks& op);
void run(const op::SinksBackward& op);

void run(const op::Activation& op);
void run(const op::ActivationBackward& op);
void run(const op::WeightedActivation& op);
void run(const op::WeightedActivationBackward& op);

void run(const op::CausalConv& op);
void run(const op::CausalConvGradient& op);
void run(const op::DeltaGates& op);
void run(const op::DeltaGatesBackward& op);
void run(const op::DeltaRule& op);
void run(const op::DeltaRuleBackward& op);

void run(const op::Route& op);
void run(const op::RouteBackward& op);
void run(const op::BalanceLoss& op);
void run(const op::SortByExpert& op);
void run(const op::ExpertMatmul& op);
void run(const op::ExpertWeightGradient& op);
void run(const op::ExpertBiasGradient& op);
void run(const op::CombineRows& op);

void run(const op::SummariseLogits& op);
void run(const op::CrossEntropy& op);
void run(const op::CrossEntropyBackward& op);
void run(const op::PairLoss& op);
void run(const op::ClassLoss& op);

void run(const op::CachedAttention& op);
void run(const op::DrawTokens& op);

void run(const op::Accumulate& op);
void run(const op::SumSquares& op);
void run(const op::AdamW& op);
void run(const op::Lion& op);

inline void compute(const Op& op) {
  std::visit([](const auto& typed) { run(typed); }, op);
}

}  // namespace trireme::reference
