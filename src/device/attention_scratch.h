#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace trireme {

// Who computes attention on a device, where it can. That decides how large AttentionBackward::scratch should be.
enum class AttentionBackend { kOwn, kCudnn };

// The largest backward pass that a step will ask for, with queries, keys and values in one fused buffer.
struct AttentionSizes {
  DType dtype = DType::kF32;
  int64_t tokens = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  bool is_plain = true;    // with no slopes, dropout, soft cap or two-way window
  bool has_gates = false;  // as many as the queries, in the same buffer
};

// In fp32 elements.
int64_t attention_scratch_size(AttentionBackend backend, const AttentionSizes& sizes);

}  // namespace trireme
