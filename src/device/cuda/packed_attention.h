#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "device/cuda/attention_shapes.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/gpu.h"

namespace trireme::cuda {

// Attention through cuDNN, with a cached graph for each shape, or else through our own kernels. Both keep the same
// statistics, so the choice is made for each pass by itself. A large backward pass works in the op's own scratch,
// which the plan has sized for it.
class PackedAttention {
 public:
  PackedAttention(Gpu& gpu, const kernels::Queue& queue, const AttentionSetting& setting);

  void run(const op::Attention& op);
  void run(const op::AttentionBackward& op);

  const AttentionUse& use() const { return use_; }

 private:
  // False, with nothing done, if cuDNN refuses the shape or the call does not fit `room`, in which it starts.
  bool try_cudnn(const CudnnCall& call, const Tensor& room);
  std::unique_ptr<AttentionGraph> build(const AttentionShape& shape);
  void run_own_kernels(const Op& op);
  void warn_once(const AttentionShape& shape, const std::string& reason);

  Gpu& gpu_;
  kernels::Queue queue_;
  Tensor workspace_;
  int architecture_;
  bool clears_workspace_;
  AttentionUse use_;
  std::map<AttentionShape, std::unique_ptr<AttentionGraph>> graphs_;  // null where cuDNN refused
  bool warned_ = false;
};

}  // namespace trireme::cuda
