#include "device/cuda/packed_attention.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "base/wording.h"

namespace trireme::cuda {

PackedAttention::PackedAttention(Gpu& gpu, const kernels::Queue& queue, int64_t workspace_bytes,
                                 const AttentionSetting& setting)
    : gpu_(gpu),
      queue_(queue),
      workspace_end_(queue.workspace + workspace_bytes),
      architecture_(setting.architecture),
      // Before 9.18, the backward pass turned what it found there into NaN.
      clears_workspace_(setting.versions.cudnn < 91800),
      use_{.why_cudnn_is_off = why_cudnn_is_off(setting)} {}

void PackedAttention::run(const op::Attention& op) {
  const bool suits = use_.why_cudnn_is_off.empty() && cudnn_takes(op, architecture_);
  if (!suits || !try_cudnn(cudnn_call(op, queue_.workspace))) run_own_kernels(op);
}

void PackedAttention::run(const op::AttentionBackward& op) {
  if (!use_.why_cudnn_is_off.empty() || !cudnn_takes(op, architecture_)) return run_own_kernels(op);
  const CudnnCall call = cudnn_call(op, queue_.workspace);
  if (!try_cudnn(call)) return run_own_kernels(op);
  if (!call.dense_d_k) return;
  gpu_.launch(op::Copy{op.d_k, call.dense_d_k}, queue_);
  gpu_.launch(op::Copy{op.d_v, call.dense_d_v}, queue_);
}

bool PackedAttention::try_cudnn(const CudnnCall& call) {
  auto found = graphs_.find(call.shape);
  if (found == graphs_.end()) found = graphs_.emplace(call.shape, build(call.shape)).first;
  AttentionGraph* graph = found->second.get();
  if (graph == nullptr) return false;

  const int64_t words = divide_up(graph->workspace_bytes(), sizeof(float));
  const Tensor workspace{call.operands.workspace, DType::kF32, Place::kDevice, 1, words, words};
  if (const uintptr_t end = workspace.address + workspace.bytes(); end > workspace_end_) {
    warn_once(call.shape,
              fmt::format("it needs a workspace of {} and has {}; a lower train.microbatch_tokens would fit",
                          format_bytes(static_cast<int64_t>(end - queue_.workspace)),
                          format_bytes(static_cast<int64_t>(workspace_end_ - queue_.workspace))));
    return false;
  }
  if (call.shape.backward && clears_workspace_) gpu_.launch(op::Zero{workspace}, queue_);
  gpu_.launch(call.layout, queue_);
  graph->run(call.operands, queue_.stream);
  ++use_.by_cudnn;
  return true;
}

std::unique_ptr<AttentionGraph> PackedAttention::build(const AttentionShape& shape) {
  try {
    return gpu_.build_attention(shape);
  } catch (const Error& refusal) {
    warn_once(shape, shorten(refusal.what(), 400));
    return nullptr;
  }
}

void PackedAttention::run_own_kernels(const Op& op) {
  gpu_.launch(op, queue_);
  ++use_.by_own_kernels;
}

void PackedAttention::warn_once(const AttentionShape& shape, const std::string& reason) {
  if (std::exchange(warned_, true)) return;
  log::warning("attention's {} pass on up to {} uses Trireme's own kernels and not cuDNN: {}",
               shape.backward ? "backward" : "forward", count_of(shape.tokens, "token"), reason);
}

}  // namespace trireme::cuda
