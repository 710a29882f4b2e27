#pragma once

// What a layer is given as it is built, and in each pass.

#include "model/buffers.h"
#include "model/carry.h"
#include "model/open_layer.h"
#include "model/tensor_parallel.h"

namespace trireme {

// A layer may keep references to these, though not to the context itself.
struct LayerContext {
  const Layer& layer;  // the block's modules
  const Architecture& architecture;
  const PassSettings& settings;
  TensorParallel& parallel;
  Collectives& expert_group;  // the ranks over which experts are spread: the tensor groups of some data-parallel ranks
  Buffers& buffers;
  const CarryLayout& carry;
  int64_t width = architecture.width;
  const Lora& lora = architecture.lora;

  Device& device() const { return buffers.device(); }
};

// One microbatch at the end of the model.
struct HeadPass {
  const OpenLayer& ending;  // has any transform, the logits' bias and a classifier
  const OpenLayer& table;
  const Tokens& tokens;
  Tensor hidden;    // [T, W]: the normed stream
  Tensor d_hidden;  // [T, W] += this rank's term of its gradient; not given in a pass that only scores
};

// One microbatch in one block.
struct LayerPass {
  int64_t block;
  const OpenLayer& layer;
  const Buffers& buffers;
  const SavedActivations& microbatch;
  // A backward pass may run the forward ops again, which must then count nothing a second time.
  bool is_backward = false;
  Tensor d_carry;      // in a backward pass
  Tensor expert_load;  // [1, experts] fp64 += the tokens of each; optional
  const Tokens& tokens = microbatch.tokens();

  Tensor operator[](const Buffer& buffer) const { return buffers.find(buffer, microbatch); }
  // When decoding, no op writes the filler's rows of what mixes tokens.
  void clear_filler(const Tensor& t) const {
    if (tokens.real < t.rows) buffers.device().run(op::Zero{t.row_range(tokens.real, t.rows - tokens.real)});
  }
  // For all T tokens. `offset` counts sites on from `site`.
  DropMask drop_mask(float rate, DropSite site, int64_t offset = 0) const {
    DropMask mask = tokens.drop_mask(rate, block, site);
    mask.key += static_cast<uint32_t>(offset);
    return mask;
  }
};

}  // namespace trireme
