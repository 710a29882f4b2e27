#pragma once

#include <optional>
#include <span>

#include "model/block.h"
#include "model/embedding.h"
#include "model/head.h"
#include "model/weights.h"

namespace trireme {

// A run of consecutive blocks. The one that starts at 0 has the embedding too, and the last has the head.
struct BlockRange {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

// The passes through the part of the model that one rank holds: all of it, or a pipeline stage's ranges.
class Stage {
 public:
  Stage(Arena& arena, Collectives& tensor_group, const Architecture& architecture, const ParameterTable& table,
        Weights& weights, const PassSettings& pass, bool has_head);

  void prepare() { block_.prepare(); }

  // This rank's rows of a buffer [L, W].
  Tensor local_rows(const Tensor& stream, const Flight& flight) const;

  // To `flight.output`, from the tokens or else from the first block's input. `caches` has one per block, or none.
  void forward(const BlockRange& range, const Flight& flight, std::span<const Tensor> caches = {});
  // `d_stream` comes as the gradient of `flight.output`, and leaves as that of the first block's input, if anything
  // below that trains.
  void backward(const BlockRange& range, const Flight& flight, StreamGradient& d_stream);

  // After the last range's forward pass; see Head.
  void score(const Flight& flight, const Tensor& totals);
  void learn(const Flight& flight, const Tensor& totals, float scale, StreamGradient& d_stream);
  Tensor logits(const Flight& flight);

 private:
  BlockPass pass_through(const BlockRange& range, int64_t i, const OpenLayer& layer, const Flight& flight) const;
  op::Norm final_norm(const OpenLayer& ending, const Flight& flight) const;
  Tensor hidden_state(const OpenLayer& ending, const Flight& flight);

  Device& device_;
  const Architecture& architecture_;
  const ParameterTable& table_;
  Weights& weights_;
  LocalSizes sizes_;
  int first_trained_layer_;
  Projections projections_;
  Embedding embedding_;
  Block block_;
  std::optional<Head> head_;
  Tensor normed_;
  Tensor norm_scale_;
};

}  // namespace trireme
