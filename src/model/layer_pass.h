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
  // For all T tokens. `offset` counts sites on from `site`.
  DropMask drop_mask(float rate, DropSite site, int64_t offset = 0) const {
    DropMask mask = tokens.drop_mask(rate, block, site);
    mask.key += static_cast<uint32_t>(offset);
    return mask;
  }
};

}  // namespace trireme
