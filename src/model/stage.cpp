#include "model/stage.h"

namespace trireme {

Stage::Stage(Arena& arena, Collectives& tensor_group, Collectives& expert_group, const Architecture& architecture,
             const ParameterTable& table, Weights& weights, const PassSettings& settings,
             std::span<const BlockRange> ranges)
    : device_(arena.device()),
      architecture_(architecture),
      table_(table),
      weights_(weights),
      settings_(settings),
      first_trained_layer_(table.first_trained_layer()),
      parallel_(arena, tensor_group, architecture.width, settings),
      buffers_(arena, settings, parallel_.degree()),
      carry_(architecture, parallel_.degree()),
      d_carry_(arena.take(Use::kWorkspace, DType::kF32, settings.backward ? settings.tokens : 0, carry_.width)),
      blocks_(architecture.depth()) {
  if (ranges.front().first == 0)
    embedding_ = make_embedding({arena, buffers_, architecture, table, weights, parallel_, carry_, settings_});
  for (const BlockRange& range : ranges) {
    longest_range_ = std::max(longest_range_, range.count);
    buffers_.begin(Lifetime::kMicrobatch);
    for (int64_t block = range.first; block < range.end(); ++block) {
      const int layer = ParameterTable::block(block);
      buffers_.begin_block(settings.backward && layer >= first_trained_layer_, block - range.first);
      LayerContext context{table.layer(layer), architecture, settings_, parallel_, expert_group, buffers_, carry_};
      blocks_[block].emplace(architecture.blocks[block], context);
    }
  }
  buffers_.allocate();
  if (settings.backward && settings.recompute == Recompute::kOffload) offload_.emplace(device_);
  if (ranges.back().end() < architecture.depth()) return;
  const Layer& ending = table.layer(table.ending());
  if (!architecture.final_norm.module.empty()) final_norm_.emplace(architecture.final_norm, ending);
  if (!architecture.classifier) head_.emplace(arena, buffers_, tensor_group, architecture, table, settings);
  if (architecture.classifier || architecture.auxiliary_head) {
    const ClassifierSpec& spec =
        architecture.classifier ? *architecture.classifier : architecture.auxiliary_head->classifier;
    classifier_.emplace(arena, buffers_, parallel_.degree(), spec, architecture.width, ending, settings);
  }
  normed_ = arena.take(Use::kWorkspace, settings.dtype, settings.tokens / parallel_.degree(), architecture.width);
  inverse_rms_ = arena.take(Use::kWorkspace, DType::kF32, normed_.rows, 1);
  if (carry_.expert_usage && settings.backward)
    balancing_loss_.emplace(arena, architecture, carry_, parallel_, settings);
}

SavedActivations Stage::take_saved_activations(Arena& arena, Arena* host) const {
  const int64_t input_size = settings_.tokens / parallel_.degree() * architecture_.width;
  const Tensor inputs =
      offload_ ? host->take(Use::kActivations, DType::kF32, longest_range_ - 1, input_size) : Tensor{};
  return {arena, architecture_, settings_, parallel_.degree(), buffers_.slab_bytes(), carry_.width, inputs};
}

Stage::Offloaded Stage::offloaded(const BlockRange& range, int64_t block, const SavedActivations& microbatch) const {
  if (block < range.first || blocks_[block]->input().lifetime != Lifetime::kOffloaded) return {};
  const Tensor input = buffers_.find(blocks_[block]->input(), microbatch);
  return {input, microbatch.offloaded_inputs().row_range(block - range.first - 1, 1).view(input.rows, input.cols)};
}

Tensor Stage::input(const BlockRange& range, const SavedActivations& microbatch) const {
  return buffers_.find(blocks_[range.first]->input(), microbatch);
}

void Stage::forward(const BlockRange& range, const SavedActivations& microbatch, const Tensor& expert_loads) {
  if (range.first == 0) {
    if (microbatch.carry()) device_.run(op::Zero{microbatch.carry()});
    embedding_->forward(microbatch.tokens(), input(range, microbatch), microbatch.carry());
  }
  Residual output;
  for (int64_t block = range.first; block < range.end(); ++block) {
    const int index = ParameterTable::block(block);
    OpenLayer layer(weights_, table_.layer(index));
    if (block + 1 < range.end()) OpenLayer::prefetch(weights_, table_.layer(index + 1));
    if (block + 1 == architecture_.depth()) OpenLayer::prefetch(weights_, table_.layer(table_.head()));
    const Tensor load = expert_loads ? expert_loads.row_range(block, 1) : Tensor{};
    const Offloaded saved = offloaded(range, block, microbatch);
    if (saved.input) offload_->make_room(block - range.first);
    output = blocks_[block]->forward({block, layer, buffers_, microbatch, /*is_backward=*/false, {}, load}, output);
    if (saved.input) offload_->save(block - range.first, saved.on_host, saved.input);
    layer.close();
  }
  device_.run(op::Add{microbatch.output(), output.stream, output.branch});
}

void Stage::backward(const BlockRange& range, const SavedActivations& microbatch, StreamGradient& d_stream) {
  const auto prefetch_input = [&](int64_t block) {
    if (const Offloaded saved = offloaded(range, block, microbatch); saved.input)
      offload_->prefetch(block - range.first, saved.input, saved.on_host);
  };
  prefetch_input(range.end() - 1);
  for (int64_t block = range.end() - 1; block >= range.first; --block) {
    const int index = ParameterTable::block(block);
    if (index < first_trained_layer_) return;
    OpenLayer layer(weights_, table_.layer(index), OpenLayer::Access::kBoth);
    if (block > range.first && index > first_trained_layer_) OpenLayer::prefetch(weights_, table_.layer(index - 1));
    if (offload_) offload_->wait_for(block - range.first);
    prefetch_input(block - 1);
    blocks_[block]->backward({block, layer, buffers_, microbatch, /*is_backward=*/true, d_carry(microbatch)}, d_stream);
    layer.close();
  }
  if (range.first == 0 && first_trained_layer_ < ParameterTable::block(0))
    embedding_->backward(microbatch.tokens(), input(range, microbatch), d_stream, d_carry(microbatch));
}

void Stage::balance(const SavedActivations& microbatch, const Tensor& total, float share) {
  if (microbatch.carry()) device_.run(op::Zero{d_carry(microbatch)});
  if (balancing_loss_) balancing_loss_->run(microbatch, total, share, d_carry(microbatch));
}

op::Norm Stage::final_norm(const OpenLayer& ending, const SavedActivations& microbatch) const {
  const Tensor in = microbatch.output();
  return final_norm_->forward(ending, normed_.first_rows(in.rows), inverse_rms_.first_rows(in.rows), in);
}

void Stage::run_head(const SavedActivations& microbatch, StreamGradient* d_stream, Callback<const HeadPass&> work) {
  const auto access = d_stream != nullptr ? OpenLayer::Access::kBoth : OpenLayer::Access::kWeights;
  const Writes writes = microbatch.tokens().target_ids ? Writes::kMatrices : Writes::kSome;
  OpenLayer ending(weights_, table_.layer(table_.ending()), access, writes);
  const Tensor normed = normed_.first_rows(microbatch.output().rows);
  device_.run(final_norm_ ? Op(final_norm(ending, microbatch)) : Op(op::Copy{normed, microbatch.output()}));
  const Tensor hidden = parallel_.gather(normed);
  const Tensor d_hidden = d_stream != nullptr ? parallel_.terms(hidden.rows) : Tensor{};
  if (d_hidden) device_.run(op::Zero{d_hidden});
  OpenLayer table(weights_, table_.layer(table_.head()), access, writes);
  if (microbatch.tokens().target_rows || microbatch.tokens().indices)
    work({ending, table, microbatch.tokens(), hidden, d_hidden});
  table.close();

  if (d_stream != nullptr && !final_norm_) {
    device_.run(op::Copy{d_stream->values, parallel_.scatter(d_hidden)});
    d_stream->rounded = {};
  } else if (d_stream != nullptr) {
    op::NormBackward through_norm =
        final_norm_->backward(ending, final_norm(ending, microbatch), d_stream->values, parallel_.scatter(d_hidden));
    through_norm.rounded = d_stream->rounded = parallel_.room_to_gather(d_stream->values);
    device_.run(through_norm);
  }
  ending.close();
}

}  // namespace trireme
