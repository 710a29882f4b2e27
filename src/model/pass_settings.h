#pragma once

#include <cstdint>

#include "device/attention_scratch.h"

namespace trireme {

// Activation checkpointing. kSelective makes again only what needs no matmul; kFull keeps only each block's input, and
// kOffload keeps that in host memory.
enum class Recompute { kNone, kSelective, kFull, kOffload };

// A constant as Transformers rounds it to the weights' dtype.
inline float as_stored_in(DType dtype, float value) {
  return dtype == DType::kBF16 ? BFloat16::from(value).to_float() : value;
}

struct PassSettings {
  DType dtype = DType::kF32;  // of the matmuls and their operands; the residual stream is always fp32
  int64_t tokens = 0;         // the most in a microbatch
  int64_t positions = 0;      // the most in a sample
  int64_t head_rows = 0;      // the most rows of logits at a time
  int64_t head_ids = 0;       // the most columns in one matmul of the head
  bool backward = true;
  int64_t texts = 0;    // the most in a microbatch, rounded up as a classifier's rows are
  int64_t indices = 0;  // the room for Annotations
  int64_t values = 0;
  // When decoding, the layers keep what they need of the texts so far: rows of keys and values, or a state in each
  // slot.
  int64_t cache_rows = 0;
  int64_t slots = 0;
  Recompute recompute = Recompute::kNone;
  AttentionBackend attention = AttentionBackend::kOwn;
  int64_t stripe_tokens = 0;  // the fewest in a stripe of TensorParallel; 0 for no stripes
  int64_t shared_rank = 0;    // the most that the ranks of adapters which share their matmuls with B add up to

  bool decodes() const { return slots > 0; }
  // Whether the head may add to its gradients more than once in a microbatch.
  bool chunks_head() const { return head_rows < tokens; }
};

}  // namespace trireme
