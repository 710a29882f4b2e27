#pragma once

// A microbatch on the device. In all of model/, T is its tokens, and L = T / tensor degree those whose residual stream
// this rank keeps. Other sizes are as in device/ops.h.

#include <cstdint>
#include <span>
#include <vector>

#include "device/arena.h"
#include "model/architecture.h"
#include "model/pass_settings.h"

namespace trireme {

// What an objective needs on the device to know of a microbatch, in a layout of its own.
struct Annotations {
  std::vector<int32_t> indices;
  std::vector<float> values;
};

// A microbatch's arrays of int32; see FlatMicrobatch.
template <class Array>
struct TokenArrays {
  Array ids;
  Array positions;  // rows of a table of positions; see Rope::short_context
  Array sample_starts;
  Array target_rows;
  Array target_ids;
  Array channel_ids;
  Array draws;         // DropMask's tokens; empty in a pass that drops nothing
  Array indices;       // see Annotations. When decoding, they are op::CachedAttention's `runs`
  Array target_draws;  // those of `draws` at the targets' rows, if the head drops anything
};

// Where in a block dropout falls. The numbers key the masks, so a resumed run needs them never to change.
enum class DropSite : uint32_t {
  kEmbedding = 0,
  kAttention = 1,
  kBranch = 2,  // of the first sublayer; the others' follow
  kMlp = 19,
  // Those of a stack's first adapter; its others' follow.
  kQkvAdapters = 20,
  kAttentionOutAdapters = 32,
  kGateUpAdapters = 40,
  kDownAdapters = 44,
  kDeltaInAdapters = 48,
  kDeltaOutAdapters = 52,
  kRouterAdapters = 53,
  kSharedGateAdapters = 54,
  kLayerInputGateAdapters = 55,
  kLayerInputOutAdapters = 56,
  kPooled = 57,
  kClassifier = 58,
  kHeadInput = 59,
  kHeadFeatures = 60,
  kHeadAdapter = 61,
};

// When decoding, the tokens with which a pass continues one text. Its `sample_starts` are the pass's next two.
struct Continuation {
  int64_t first = 0;  // among the pass's tokens
  int64_t count = 0;
  int64_t past = 0;       // the text's tokens before these
  int64_t slot = 0;       // of its state
  int64_t cache_row = 0;  // of a prompt's first token
};

struct TokenCounts {
  int64_t real = 0;       // the first so many are not filler
  int64_t exchanged = 0;  // the largest T among the microbatches that this rank's expert group runs together
  int64_t texts = 0;
  // When decoding. The first `drawn` have one token each, after which the next is drawn; the others are of prompts.
  std::span<const Continuation> continuations;
  int64_t drawn = 0;
};

struct Tokens : TokenArrays<Tensor>, TokenCounts {
  Tensor values;  // fp32; see Annotations

  int64_t count() const { return ids.cols; }
  // For all T tokens.
  DropMask drop_mask(float rate, int64_t block, DropSite site) const;
};

// All that lives from a microbatch's forward pass through a range of blocks until its backward pass.
class SavedActivations {
 public:
  // `slab_bytes` is what the blocks keep; see Buffers.
  SavedActivations(Arena& arena, const Architecture& architecture, const PassSettings& settings, int tensor_degree,
                   int64_t slab_bytes, int64_t carry_width, Tensor offloaded_inputs = {});

  void upload(Device& device, const TokenArrays<std::span<const int32_t>>& values, const TokenCounts& counts,
              std::span<const float> numbers = {});

  const Tokens& tokens() const { return tokens_; }
  uintptr_t slab() const { return slab_.address; }
  // The range's output [L, W], in fp32.
  Tensor output() const { return output_.first_rows(tokens_.count() / degree_); }
  // [blocks, L * W] in host memory; see InputOffload.
  const Tensor& offloaded_inputs() const { return offloaded_inputs_; }
  // See CarryLayout. It is "not given" for a model that has none.
  Tensor carry() const { return carry_.cols > 0 ? carry_.first_rows(tokens_.count()) : Tensor{}; }

 private:
  int degree_;
  Tokens room_;    // at full size
  Tokens tokens_;  // the part of `room_` in use
  Tensor slab_;
  Tensor output_;
  Tensor carry_;
  Tensor offloaded_inputs_;
};

}  // namespace trireme
