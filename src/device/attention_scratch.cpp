#include "device/attention_scratch.h"

#include <algorithm>

#include "device/cuda/attention_shapes.h"

namespace trireme {

int64_t attention_scratch_size(AttentionBackend backend, const AttentionSizes& sizes) {
  const int64_t own = sizes.tokens * sizes.heads * (sizes.head_size + 1);
  if (backend == AttentionBackend::kOwn) return own;
  // A small pass has room in the device's own workspace.
  const int64_t bytes = cuda::cudnn_backward_bytes(sizes);
  return bytes <= cuda::kernels::kWorkspaceBytes ? own : std::max(own, divide_up(bytes, size_of(DType::kF32)));
}

}  // namespace trireme
