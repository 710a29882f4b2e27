#include "device/cuda/packed_attention.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "base/wording.h"

namespace trireme::cuda {
namespace {

Tensor words_at(uintptr_t address, int64_t bytes) {
  const int64_t words = divide_up(bytes, sizeof(float));
  return {address, DType::kF32, Place::kDevice, 1, words, words};
}

}  // namespace

PackedAttention::PackedAttention(Gpu& gpu, const kernels::Queue& queue, const AttentionSetting& setting)
    : gpu_(gpu),
      queue_(queue),
      workspace_(words_at(queue.workspace, kernels::kWorkspaceBytes)),
      architecture_(setting.architecture),
      // Before 9.18, the backward pass turned what it found there into NaN.
      clears_workspace_(setting.versions.cudnn < 91800),
      use_{.why_cudnn_is_off = why_cudnn_is_off(setting)} {}

void PackedAttention::run(const op::Attention& op) {
  const bool suits = use_.why_cudnn_is_off.empty() && cudnn_takes(op, architecture_);
  if (!suits || !try_cudnn(cudnn_call(op, workspace_.address), workspace_)) run_own_kernels(op);
}

void PackedAttention::run(const op::AttentionBackward& op) {
  if (!use_.why_cudnn_is_off.empty() || !cudnn_takes(op, architecture_)) return run_own_kernels(op);
  const Tensor& room = op.scratch.bytes() > workspace_.bytes() ? op.scratch : workspace_;
  const CudnnCall call = cudnn_call(op, room.address);
  if (!try_cudnn(call, room)) return run_own_kernels(op);
  if (!call.dense_d_k) return;
  gpu_.launch(op::Copy{op.d_k, call.dense_d_k}, queue_);
  gpu_.launch(op::Copy{op.d_v, call.dense_d_v}, queue_);
}

bool PackedAttention::try_cudnn(const CudnnCall& call, const Tensor& room) {
  auto found = graphs_.find(call.shape);
  if (found == graphs_.end()) found = graphs_.emplace(call.shape, build(call.shape)).first;
  AttentionGraph* graph = found->second.get();
  if (graph == nullptr) return false;

  const Tensor workspace = words_at(call.operands.workspace, graph->workspace_bytes());
  if (const int64_t needed = static_cast<int64_t>(workspace.address - room.address) + workspace.bytes();
      needed > room.bytes()) {
    warn_once(call.shape,
              fmt::format("it needs a workspace of {}, and {} was planned; please report it with cuDNN's version",
                          format_bytes(needed), format_bytes(room.bytes())));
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
