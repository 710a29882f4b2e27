#include "model/block.h"

#include <algorithm>

namespace trireme {
namespace {

bool transforms_branch(const SublayerSpec& spec) { return spec.after || spec.dropout > 0 || spec.gain; }

}  // namespace

Block::Block(const BlockSpec& spec, LayerContext& context)
    : device_(context.device()),
      parallel_(context.parallel),
      recompute_(context.settings.recompute),
      output_scale_(context.layer[spec.output_scale]),
      transforms_branches_(std::ranges::any_of(spec.sublayers, transforms_branch)) {
  if (std::ranges::any_of(spec.sublayers, &SublayerSpec::norms_stream))
    normed_stream_ = context.buffers.stream(Keep::kNever, context.width);
  for (const SublayerSpec& sublayer : spec.sublayers) connections_.push_back(connect(sublayer, context));
  if (!spec.output_scale.empty()) scaled_stream_ = context.buffers.stream(Keep::kNever, context.width);
}

Block::Connection Block::connect(const SublayerSpec& spec, LayerContext& context) const {
  const int64_t width = context.width;
  Buffers& buffers = context.buffers;
  Connection connection{spec, std::ssize(connections_)};
  if (spec.before) connection.before.emplace(*spec.before, context.layer);
  buffers.begin(Lifetime::kSublayer);
  if (context.settings.backward && transforms_branch(spec)) connection.d_branch = buffers.local_scratch(width);
  connection.body = std::visit([&](const auto& body) { return body.build(context); }, spec.body);
  connection.stream =
      connections_.empty() ? buffers.block_input(width) : buffers.stream(Keep::kUnlessAllIsRecomputed, width);
  connection.normed =
      buffers.local_activation(connection.body->needs_input() ? Keep::kWithoutRecomputation : Keep::kNever, width);
  connection.inverse_rms = buffers.local_activation(Keep::kWithoutRecomputation, 1, DType::kF32);
  if (spec.after) {
    connection.after.emplace(*spec.after, context.layer);
    connection.unnormed_branch = buffers.local_activation(Keep::kUnlessAllIsRecomputed, width);
    connection.branch_inverse_rms = buffers.local_activation(Keep::kUnlessAllIsRecomputed, 1, DType::kF32);
  }
  if (spec.gain) {
    connection.gain.emplace(device_, *spec.gain, context.layer);
    connection.unscaled_branch = buffers.local_activation(Keep::kUnlessAllIsRecomputed, width);
  }
  return connection;
}

Residual Block::forward(const LayerPass& pass, const Residual& before) {
  Residual residual = before;
  for (const Connection& connection : connections_) {
    residual.stream = norm_stream(pass, connection, residual);
    connection.body->forward(pass, pass[connection.normed]);
    residual.branch = finish_branch(pass, connection);
  }
  if (const Tensor scale = pass.layer.weight(output_scale_)) {
    device_.run(op::Scale{pass[scaled_stream_], residual.stream, 1, scale});
    device_.run(op::Scale{residual.branch, residual.branch, 1, scale});
    residual.stream = pass[scaled_stream_];
  }
  return residual;
}

void Block::recompute(const LayerPass& pass) {
  Residual residual;
  for (const Connection& connection : connections_) {
    residual.stream = norm_stream(pass, connection, residual);
    if (recompute_ == Recompute::kSelective) {
      connection.body->recompute_cheap_part(pass);
      continue;
    }
    connection.body->forward(pass, pass[connection.normed]);
    // Nothing reads the block's output again, so its last projection runs only for a norm or a gain.
    if (&connection != &connections_.back() || connection.after || connection.gain)
      residual.branch = finish_branch(pass, connection);
  }
}

void Block::backward(const LayerPass& pass, StreamGradient& d_stream) {
  if (recompute_ != Recompute::kNone) recompute(pass);
  // The rounded gradient lay in the buffer that a full recomputation has gathered into.
  if (recompute_ >= Recompute::kFull && parallel_.degree() > 1) d_stream.rounded = {};
  if (const Tensor scale = pass.layer.weight(output_scale_)) {
    device_.run(op::Scale{d_stream.values, d_stream.values, 1, scale});
    d_stream.rounded = {};
  }
  for (auto connection = connections_.rbegin(); connection != connections_.rend(); ++connection) {
    const StreamGradient d_branch = branch_gradient(pass, *connection, d_stream);
    const Tensor d_normed = connection->body->backward(pass, d_branch, pass[connection->normed]);
    norm_stream_backward(pass, *connection, d_stream, d_normed);
  }
}

// Runs the norm before a sublayer, whose input is first set to `before` if that has a branch. Returns what the
// sublayer's branch is added to.
Tensor Block::norm_stream(const LayerPass& pass, const Connection& connection, const Residual& before) {
  if (!connection.before) {
    const Tensor stream = pass[connection.stream];
    if (before.branch) device_.run(op::Add{stream, before.stream, before.branch});
    device_.run(op::Copy{pass[connection.normed], stream});
    return stream;
  }
  const op::Norm plain = norm_before(pass, connection);
  op::Norm fused = plain;
  if (before.branch) {
    fused.sum = plain.in;
    fused.in = before.stream;
    fused.addend = before.branch;
  }
  if (!connection.spec.norms_stream) {
    device_.run(fused);
    return plain.in;
  }

  const DropMask mask = stream_mask(pass, connection);
  fused.out = pass[normed_stream_];
  if (!mask) fused.rounded = plain.out;
  device_.run(fused);
  if (mask) {
    device_.run(op::Dropout{fused.out, fused.out, mask});
    device_.run(op::Copy{plain.out, fused.out});
  }
  return fused.out;
}

void Block::norm_stream_backward(const LayerPass& pass, const Connection& connection, StreamGradient& d_stream,
                                 const Tensor& d_normed) {
  const Tensor& values = d_stream.values;
  if (!connection.before) {
    d_stream.rounded = {};
    return device_.run(op::Add{values, values, d_normed});
  }
  const bool norms_stream = connection.spec.norms_stream;
  op::NormBackward backward =
      connection.before->backward(pass.layer, norm_before(pass, connection), values, norms_stream ? values : d_normed);
  backward.accumulate = !norms_stream;
  if (const DropMask mask = stream_mask(pass, connection)) {
    device_.run(op::Add{values, values, d_normed});
    device_.run(op::Dropout{values, values, mask});
  } else if (norms_stream) {
    backward.d_rounded = d_normed;
  }
  // Where the next branch has a norm or dropout, that op does the rounding.
  backward.rounded = d_stream.rounded = transforms_branches_ ? Tensor{} : parallel_.room_to_gather(values);
  device_.run(backward);
}

// The sublayer's last projection, with the norm, the dropout and the gain that follow it.
Tensor Block::finish_branch(const LayerPass& pass, const Connection& connection) {
  const Tensor branch = connection.body->project_out(pass);
  if (connection.after) {
    device_.run(op::Copy{pass[connection.unnormed_branch], branch});
    device_.run(norm_after(pass, connection, branch));
  }
  if (const DropMask mask = branch_mask(pass, connection)) device_.run(op::Dropout{branch, branch, mask});
  if (connection.gain) {
    device_.run(op::Copy{pass[connection.unscaled_branch], branch});
    connection.gain->forward(pass.layer, branch, branch);
  }
  return branch;
}

// The gradient of the output of the sublayer's last projection.
StreamGradient Block::branch_gradient(const LayerPass& pass, const Connection& connection,
                                      const StreamGradient& d_stream) {
  StreamGradient gradient = d_stream;
  const Tensor d_branch = pass[connection.d_branch];
  if (connection.gain) {
    connection.gain->backward(pass.layer, d_branch, gradient.values, pass[connection.unscaled_branch]);
    gradient = {d_branch};
  }
  if (const DropMask mask = branch_mask(pass, connection)) {
    device_.run(op::Dropout{d_branch, gradient.values, mask});
    gradient = {d_branch};
  }
  if (connection.after) {
    device_.run(connection.after->backward(pass.layer, norm_after(pass, connection, {}), d_branch, gradient.values));
    gradient = {d_branch};
  }
  return gradient;
}

op::Norm Block::norm_before(const LayerPass& pass, const Connection& connection) {
  return connection.before->forward(pass.layer, pass[connection.normed], pass[connection.inverse_rms],
                                    pass[connection.stream]);
}

op::Norm Block::norm_after(const LayerPass& pass, const Connection& connection, const Tensor& out) {
  return connection.after->forward(pass.layer, out, pass[connection.branch_inverse_rms],
                                   pass[connection.unnormed_branch]);
}

DropMask Block::stream_mask(const LayerPass& pass, const Connection& connection) const {
  return parallel_.own(pass.drop_mask(connection.spec.stream_dropout, DropSite::kEmbedding));
}

DropMask Block::branch_mask(const LayerPass& pass, const Connection& connection) const {
  return parallel_.own(pass.drop_mask(connection.spec.dropout, DropSite::kBranch, connection.position));
}

}  // namespace trireme
