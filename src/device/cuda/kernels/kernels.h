#pragma once

// Trireme's own CUDA kernels, for every op.
//
// A call puts kernels on the queue's stream and returns. It never waits, allocates or throws, and the caller learns
// of a failed launch from cudaGetLastError. All tensors are device memory, with any stride and alignment; rows that
// start on 16 bytes are faster. The order of every sum follows from the op's shapes alone, so results repeat bit for
// bit, unless the queue allows otherwise.

#include <cstdint>

#include "device/ops.h"

namespace trireme::cuda::kernels {

inline constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

// The most shared memory of a block. sm_86, sm_89 and the later GPUs of their kind have the first.
inline constexpr int kLittleSharedBytes = 99 << 10;
inline constexpr int kMuchSharedBytes = 163 << 10;

struct Queue {
  void* stream = nullptr;  // a cudaStream_t of the current device
  // kWorkspaceBytes of device memory, aligned to 256. Nothing is expected in it or kept there from call to call, so
  // libraries that run on the same stream may share it.
  uintptr_t workspace = 0;
  int most_shared_bytes = kLittleSharedBytes;
  bool may_reorder_sums = false;  // which lets attention's backward pass add with atomics
};

void launch(const op::Zero& op, const Queue& queue);
void launch(const op::Copy& op, const Queue& queue);  // within the device
void launch(const op::Dequantize& op, const Queue& queue);
void launch(const op::Add& op, const Queue& queue);
void launch(const op::Matmul& op, const Queue& queue);  // slow: only for what cuBLASLt declines
void launch(const op::SumRows& op, const Queue& queue);
void launch(const op::SumProducts& op, const Queue& queue);
void launch(const op::Time2Vec& op, const Queue& queue);
void launch(const op::Time2VecBackward& op, const Queue& queue);
void launch(const op::Performer& op, const Queue& queue);
void launch(const op::PerformerBackward& op, const Queue& queue);
void launch(const op::GatherRows& op, const Queue& queue);
void launch(const op::ScatterAddRows& op, const Queue& queue);
void launch(const op::Scale& op, const Queue& queue);
void launch(const op::Dropout& op, const Queue& queue);
void launch(const op::Norm& op, const Queue& queue);
void launch(const op::NormBackward& op, const Queue& queue);
void launch(const op::Rope& op, const Queue& queue);
void launch(const op::Activation& op, const Queue& queue);
void launch(const op::ActivationBackward& op, const Queue& queue);
void launch(const op::SummariseLogits& op, const Queue& queue);
void launch(const op::CrossEntropy& op, const Queue& queue);
void launch(const op::CrossEntropyBackward& op, const Queue& queue);
void launch(const op::PairLoss& op, const Queue& queue);
void launch(const op::ClassLoss& op, const Queue& queue);
void launch(const op::CachedAttention& op, const Queue& queue);
void launch(const op::DrawTokens& op, const Queue& queue);
void launch(const op::Accumulate& op, const Queue& queue);
void launch(const op::SumSquares& op, const Queue& queue);
void launch(const op::AdamW& op, const Queue& queue);
void launch(const op::Lion& op, const Queue& queue);
void launch(const op::AddSinks& op, const Queue& queue);
void launch(const op::SinksBackward& op, const Queue& queue);
void launch(const op::WeightedActivation& op, const Queue& queue);
void launch(const op::WeightedActivationBackward& op, const Queue& queue);
void launch(const op::CausalConv& op, const Queue& queue);
void launch(const op::CausalConvGradient& op, const Queue& queue);
void launch(const op::DeltaGates& op, const Queue& queue);
void launch(const op::DeltaGatesBackward& op, const Queue& queue);
void launch(const op::DeltaRule& op, const Queue& queue);
void launch(const op::DeltaRuleBackward& op, const Queue& queue);
void launch(const op::Route& op, const Queue& queue);
void launch(const op::RouteBackward& op, const Queue& queue);
void launch(const op::BalanceLoss& op, const Queue& queue);
void launch(const op::SortByExpert& op, const Queue& queue);
void launch(const op::ExpertMatmul& op, const Queue& queue);
void launch(const op::ExpertWeightGradient& op, const Queue& queue);
void launch(const op::ExpertBiasGradient& op, const Queue& queue);
void launch(const op::CombineRows& op, const Queue& queue);

// Any attention that the op can ask for: bf16 on tensor cores, and fp32 without them. `log_sum_exp` is the natural
// logarithm of the sum over the scaled scores, token by token, which is also what cuDNN calls its statistics. So
// either's backward pass may follow the other's forward pass.
void launch(const op::Attention& op, const Queue& queue);
void launch(const op::AttentionBackward& op, const Queue& queue);

// For a matmul whose bias cuBLASLt has no epilogue for: this goes first, and the matmul then adds to `out`.
struct SpreadBias {
  Tensor out;               // [M, N]: every row becomes the bias
  Tensor bias;              // [1, N]
  bool accumulate = false;  // +=
};
void launch(const SpreadBias& op, const Queue& queue);

// What cuDNN needs to know about packed samples, made where `sample_starts` lies so that the host need not read it.
struct RaggedLayout {
  static constexpr int kMaxTensors = 10;

  Tensor sample_starts;   // [1, samples + 1] int32
  int64_t slots = 0;      // cuDNN's batch size, at least `samples`. The other slots are empty samples at the end
  uintptr_t lengths = 0;  // receives `slots` int32
  struct Offsets {
    uintptr_t address = 0;  // receives `slots` + 1 int64: each slot's first row times `stride`. 0 if not wanted
    int64_t stride = 0;
  } offsets[kMaxTensors];
};
void launch(const RaggedLayout& op, const Queue& queue);

}  // namespace trireme::cuda::kernels
