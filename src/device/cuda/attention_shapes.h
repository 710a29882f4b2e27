#pragma once

// Whether an attention op goes to cuDNN, and if so in what terms. Nothing here touches a GPU.

#include <cstdint>
#include <string>

#include "device/attention_scratch.h"
#include "device/cuda/attention_graph.h"
#include "device/cuda/facts.h"
#include "device/cuda/kernels/kernels.h"

namespace trireme::cuda {

// Hopper and data-centre Blackwell. On the others, cuDNN's backward pass refuses packed statistics, and wants a
// workspace as large as if every sample were padded to the longest.
bool cudnn_suits(int architecture);

struct AttentionSetting {
  int architecture = 0;
  Versions versions;
  bool deterministic = false;
};

// Why no op at all goes to cuDNN; empty if some may.
std::string why_cudnn_is_off(const AttentionSetting& setting);

bool cudnn_takes(const op::Attention& op, int architecture);
bool cudnn_takes(const op::AttentionBackward& op, int architecture);

// Graphs are slow to build, so counts are rounded up to few values.
int64_t slots_for(int64_t samples);
int64_t tokens_for(int64_t tokens);

// A bound on the workspace of a backward pass, with what `cudnn_call` lays before it; 0 if cuDNN takes no such pass.
int64_t cudnn_backward_bytes(const AttentionSizes& sizes);

struct CudnnCall {
  AttentionShape shape;
  AttentionOperands operands;
  kernels::RaggedLayout layout;  // fills the lengths and offsets, and so runs first
  // With grouped KV heads, cuDNN's workspace grows with the stride of the keys' and values' gradients times the size of
  // a group. So it writes them densely, here, and they are then copied. Otherwise these are not given.
  Tensor dense_d_k;
  Tensor dense_d_v;
};

// All that is not the op's own lies from `workspace` on, with cuDNN's part last.
CudnnCall cudnn_call(const op::Attention& op, uintptr_t workspace);
CudnnCall cudnn_call(const op::AttentionBackward& op, uintptr_t workspace);

}  // namespace trireme::cuda
