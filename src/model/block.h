#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/layers/sublayer.h"

namespace trireme {

// The residual stream [L, W] as a sum that is still to be made, which the next norm does as it reads. It holds until
// the next projection.
struct Residual {
  Tensor stream;
  Tensor branch;
};

// One block on one rank: the norms, residual sums, gains and dropout around its sublayers, whatever their kinds.
class Block {
 public:
  Block(const BlockSpec& spec, LayerContext& context);

  // [L, W] fp32
  const Buffer& input() const { return connections_.front().stream; }

  // Returns the output. The input is `before`, which is then stored in `input()`; or, if that is not given, what
  // `input()` holds.
  Residual forward(const LayerPass& pass, const Residual& before);
  // `d_stream` comes as the gradient of the output, and leaves as that of the input.
  void backward(const LayerPass& pass, StreamGradient& d_stream);

 private:
  // A SublayerSpec at work. Its buffers are [L, W], but for the norms' [L, 1].
  struct Connection {
    const SublayerSpec& spec;
    int64_t position;  // in the block
    std::optional<Norm> before;
    std::optional<Norm> after;
    std::optional<Gain> gain;
    std::unique_ptr<Sublayer> body;
    Buffer stream;
    Buffer normed;
    Buffer inverse_rms;
    Buffer unnormed_branch;  // these two are for `after`
    Buffer branch_inverse_rms;
    Buffer unscaled_branch;  // for `gain`
    Buffer d_branch;         // with `after`, dropout or a gain
  };

  Connection connect(const SublayerSpec& spec, LayerContext& context) const;
  void recompute(const LayerPass& pass);

  Tensor norm_stream(const LayerPass& pass, const Connection& connection, const Residual& before);
  void norm_stream_backward(const LayerPass& pass, const Connection& connection, StreamGradient& d_stream,
                            const Tensor& d_normed);
  Tensor finish_branch(const LayerPass& pass, const Connection& connection);
  StreamGradient branch_gradient(const LayerPass& pass, const Connection& connection, const StreamGradient& d_stream);

  static op::Norm norm_before(const LayerPass& pass, const Connection& connection);
  static op::Norm norm_after(const LayerPass& pass, const Connection& connection, const Tensor& out);
  // Both are for this rank's tokens.
  DropMask stream_mask(const LayerPass& pass, const Connection& connection) const;
  DropMask branch_mask(const LayerPass& pass, const Connection& connection) const;

  Device& device_;
  TensorParallel& parallel_;
  Recompute recompute_;
  const Module& output_scale_;
  Buffer scaled_stream_;  // fp32, if there is such a scale
  Buffer normed_stream_;  // fp32, for the sublayers that norm the stream itself
  std::vector<Connection> connections_;
  bool transforms_branches_;  // some branch's gradient is not the stream's
};

}  // namespace trireme
