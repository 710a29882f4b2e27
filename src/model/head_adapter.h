#pragma once

#include "model/layer_pass.h"

namespace trireme {

// LoRA on the output head, for one chunk of targets at a time. B is split by ids as the head is, so each rank's
// gradient of A is a term of a sum.
class HeadAdapter {
 public:
  HeadAdapter(Arena& arena, const Module& table, const Lora& lora, const PassSettings& settings);

  // `draws` [1, N] are DropMask's tokens, or not given.
  void begin_chunk(const OpenLayer& table, const Tensor& features, const Tensor& draws);
  // Adds `scale` times its part to the `logits` [N, C] of this rank's ids from `first` on.
  void add_to(const OpenLayer& table, const Tensor& logits, int64_t first, float scale);

  // For each such slice in turn, and then once. Unless they `accumulate`, they overwrite the weights' gradients.
  void backward_slice(const OpenLayer& table, const Tensor& d_logits, int64_t first, bool accumulate);
  void backward(const OpenLayer& table, const Tensor& d_features, bool accumulate);

 private:
  Device& device_;
  const Module& table_;
  const Lora& lora_;
  DropMask mask_;  // these two are of the present chunk
  Tensor in_;
  Tensor dropped_;   // [rows, W]
  Tensor hidden_;    // [rows, rank]: scale * in A^T, and after `backward` its gradient
  Tensor d_hidden_;  // the same in fp32, summed over the slices
};

}  // namespace trireme
