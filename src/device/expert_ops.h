#pragma once

// The ops of a mixture of experts; see ops.h for the conventions. There are E experts, of which a token chooses k.
// Each choice is a slot, t * k + j. Sorted by expert, the slots are the rows that experts work on, of which there is
// room for R. How many there are, and whose, only the device knows.

#include <cstdint>

#include "base/tensor.h"

namespace trireme::op {

// Chooses the k largest logits of each token, the first of equals first. With p = softmax(logit_scale * logits), a
// choice's weight is its p, divided by the sum of the chosen if `renormalise`, times its `expert_scale`.
struct Route {
  static constexpr int64_t kMostExperts = 1024;
  static constexpr int64_t kMostChosen = 16;

  Tensor choices;      // [T or more, k] int32, dense
  Tensor weights;      // the same shape in fp32, dense
  Tensor logits;       // [T, E] fp32
  int64_t tokens = 0;  // later rows are filler: their choices are -1, and all else is 0
  bool renormalise = true;
  float logit_scale = 1;
  Tensor expert_scale;  // [1, E]; optional
  Tensor spread;        // [T, E]; optional, receives the weights in their experts' columns, and zeros
  Tensor usage;         // [T, 2E] fp32 +=; optional: 1 for each expert that is chosen, then p
};

struct RouteBackward {
  Tensor d_logits;         // [T, E]
  Tensor scale_terms;      // [T, E] fp32; optional, receives each token's term of the gradient of `expert_scale`
  Tensor d_weights;        // [T or more, k] fp32
  Tensor d_spread;         // [T, E]; optional
  Tensor d_probabilities;  // [T, E] fp32; optional
  Route forward;           // as it ran. Its `spread` and `usage` are not touched
};

// A sample's loss is the dot product of the means of the two halves of its rows of `usage`.
struct BalanceLoss {
  Tensor total;            // [1, 1] fp64 += loss_scale times the sum over samples
  Tensor d_probabilities;  // [T, E] fp32: the gradient of the second half, for gradient_scale times that sum
  Tensor usage;            // [T, 2E] fp32
  Tensor sample_starts;
  float loss_scale = 1;
  float gradient_scale = 1;
};

// Sorts the slots that chose one of the E experts from `first_expert` on, keeping their order within each.
struct SortByExpert {
  Tensor starts;   // [1, E + 1] int32: each expert's first row, and the end of the last
  Tensor slots;    // [1, R] int32, for each row in use
  Tensor tokens;   // [1, R] int32: the slot / k
  Tensor rows;     // [T, k] int32, dense: each slot's row, or -1
  Tensor choices;  // [T, k] int32, dense. A token's are distinct, so R need be only T * min(k, E)
  int64_t first_expert = 0;
  Tensor load;  // [1, E] fp64 += each expert's rows; optional
};

// An operand with a row for each sorted slot: `values` itself, or its rows that `tokens` names.
struct SortedRows {
  Tensor values;
  Tensor tokens;  // [1, R] int32; optional

  constexpr int64_t rows() const { return tokens.address != 0 ? tokens.cols : values.rows; }
};

struct ExpertGroups {
  Tensor starts;           // as SortByExpert's
  int64_t usual_rows = 0;  // in use if all experts are chosen alike; only for counting FLOPs

  constexpr int64_t experts() const { return starts.cols - 1; }
};

// A Matmul for each expert, of its rows by its matrix. Rows that are not in use are not touched.
struct ExpertMatmul {
  Tensor out;      // [R, N] like `in`
  SortedRows in;   // [R, K]
  Tensor weights;  // [E * K, N], or [E * N, K] if transposed; like `in`
  ExpertGroups groups;
  bool transpose = false;
  bool accumulate = false;  // +=
  Tensor bias;              // [1, E * N] like `in`; optional
  float scale = 1;          // needs there to be no bias

  double flops() const { return 2 * static_cast<double>(groups.usual_rows * out.cols * in.values.cols); }
};

// Each expert's d_out^T in, over its rows. One that has none gets zeros.
struct ExpertWeightGradient {
  Tensor d_weights;  // [E * M, N] like `in`, or fp32; dense
  SortedRows d_out;  // [R, M] like `in`
  SortedRows in;     // [R, N]
  ExpertGroups groups;
  bool accumulate = false;  // +=

  double flops() const { return 2 * static_cast<double>(groups.usual_rows * d_out.values.cols * in.values.cols); }
};

// Each expert's sum of its rows.
struct ExpertBiasGradient {
  Tensor d_bias;  // [1, E * M] +=, rounded once
  Tensor d_out;   // [R, M]
  ExpertGroups groups;
};

// Each token's sum of the rows of its slots, in their order.
struct CombineRows {
  Tensor out;   // [T, C]
  Tensor in;    // [R, C]
  Tensor rows;  // as SortByExpert's
};

}  // namespace trireme::op
