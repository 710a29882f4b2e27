#pragma once

#include <initializer_list>

#include "base/error.h"
#include "device/ops.h"

namespace trireme {

inline int64_t bytes_of(std::initializer_list<Tensor> tensors) {
  int64_t bytes = 0;
  for (const Tensor& t : tensors) bytes += t.bytes();
  return bytes;
}

// What an op reads and writes if it touches each element once. A tensor that is read and written counts twice.
// Matmuls, attention and the delta rule are bound by arithmetic, and count nothing. Experts' buffers count in full.
struct OpBytes {
  int64_t operator()(const auto& /*op*/) const {
    expect(false, "each op of the benchmarks is counted");
    return 0;
  }
  int64_t operator()(const op::Matmul& /*op*/) const { return 0; }
  int64_t operator()(const op::Attention& /*op*/) const { return 0; }
  int64_t operator()(const op::AttentionBackward& /*op*/) const { return 0; }
  int64_t operator()(const op::ExpertMatmul& /*op*/) const { return 0; }
  int64_t operator()(const op::ExpertWeightGradient& /*op*/) const { return 0; }
  int64_t operator()(const op::DeltaRule& /*op*/) const { return 0; }
  int64_t operator()(const op::DeltaRuleBackward& /*op*/) const { return 0; }
  int64_t operator()(const op::Zero& o) const { return o.out.bytes(); }
  int64_t operator()(const op::Copy& o) const { return bytes_of({o.out, o.in}); }
  int64_t operator()(const op::Add& o) const { return bytes_of({o.out, o.a, o.b}); }
  int64_t operator()(const op::Scale& o) const { return bytes_of({o.out, o.in}); }
  int64_t operator()(const op::SumRows& o) const { return o.in.bytes(); }
  int64_t operator()(const op::GatherRows& o) const { return 2 * o.out.bytes(); }
  int64_t operator()(const op::ScatterAddRows& o) const {
    return o.in.bytes() + 2 * o.in.size() * size_of(o.table.dtype);
  }
  int64_t operator()(const op::Dropout& o) const { return bytes_of({o.out, o.in}); }
  int64_t operator()(const op::Norm& o) const { return bytes_of({o.out, o.sum, o.in, o.addend, o.rounded}); }
  int64_t operator()(const op::NormBackward& o) const {
    return bytes_of({o.d_in, o.accumulate ? o.d_in : Tensor{}, o.d_out, o.in, o.d_rounded, o.rounded});
  }
  int64_t operator()(const op::Rope& o) const { return 2 * o.heads.bytes(); }
  int64_t operator()(const op::Activation& o) const { return bytes_of({o.out, o.in, o.up}); }
  int64_t operator()(const op::ActivationBackward& o) const { return bytes_of({o.d_in, o.d_out, o.in, o.up, o.d_up}); }
  int64_t operator()(const op::WeightedActivation& o) const { return (*this)(o.activation); }
  int64_t operator()(const op::WeightedActivationBackward& o) const { return (*this)(o.activation); }
  int64_t operator()(const op::AddSinks& o) const { return 2 * o.out.bytes(); }
  int64_t operator()(const op::SinksBackward& o) const { return bytes_of({o.d_out, o.forward.out}); }
  int64_t operator()(const op::SumProducts& o) const { return bytes_of({o.a, o.b}); }
  int64_t operator()(const op::CausalConv& o) const { return bytes_of({o.out, o.in}); }
  int64_t operator()(const op::CausalConvGradient& o) const { return bytes_of({o.d_out, o.in}); }
  int64_t operator()(const op::DeltaGates& o) const { return bytes_of({o.gates, o.in}); }
  int64_t operator()(const op::DeltaGatesBackward& o) const { return bytes_of({o.d_in, o.d_gates, o.forward.in}); }
  int64_t operator()(const op::Route& o) const { return bytes_of({o.logits, o.spread, o.usage, o.usage}); }
  int64_t operator()(const op::RouteBackward& o) const {
    return bytes_of({o.d_logits, o.scale_terms, o.d_spread, o.d_probabilities, o.forward.logits});
  }
  int64_t operator()(const op::BalanceLoss& o) const { return bytes_of({o.d_probabilities, o.usage}); }
  int64_t operator()(const op::SortByExpert& o) const { return bytes_of({o.slots, o.tokens, o.rows, o.choices}); }
  int64_t operator()(const op::ExpertBiasGradient& o) const { return o.d_out.bytes(); }
  int64_t operator()(const op::CombineRows& o) const { return bytes_of({o.out, o.in}); }
  int64_t operator()(const op::SummariseLogits& o) const { return o.logits.bytes(); }
  int64_t operator()(const op::CrossEntropy& o) const { return o.summaries.bytes(); }
  int64_t operator()(const op::CrossEntropyBackward& o) const { return 2 * o.logits.bytes(); }
  int64_t operator()(const op::Accumulate& o) const { return bytes_of({o.sum, o.sum, o.in}); }
  int64_t operator()(const op::SumSquares& o) const { return o.in.bytes(); }
  int64_t operator()(const op::AdamW& o) const {
    return 2 * bytes_of({o.master, o.mean, o.variance}) + bytes_of({o.gradient, o.rounded});
  }
  int64_t operator()(const op::Lion& o) const {
    return 2 * bytes_of({o.master, o.mean}) + bytes_of({o.gradient, o.rounded});
  }
};

}  // namespace trireme
