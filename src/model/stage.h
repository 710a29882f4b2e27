#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/threads.h"
#include "model/balance.h"
#include "model/block.h"
#include "model/classifier.h"
#include "model/embedding.h"
#include "model/head.h"
#include "model/input_offload.h"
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
  Stage(Arena& arena, Collectives& tensor_group, Collectives& expert_group, const Architecture& architecture,
        const ParameterTable& table, Weights& weights, const PassSettings& settings,
        std::span<const BlockRange> ranges);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  // Room for one more microbatch to be under way, in any of the ranges. `host` is for Recompute::kOffload.
  SavedActivations take_saved_activations(Arena& arena, Arena* host = nullptr) const;
  void upload_constants() const { buffers_.upload_constants(); }
  // When decoding: one text goes on from where another stands.
  void copy_states(int64_t to_slot, int64_t from_slot) const { buffers_.copy_states(to_slot, from_slot); }

  // Where `forward` finds its input [L, W], in a range that does not start the model.
  Tensor input(const BlockRange& range, const SavedActivations& microbatch) const;
  // To `microbatch.output()`. It updates `microbatch.carry()`, and adds to any `expert_loads` [blocks, experts].
  void forward(const BlockRange& range, const SavedActivations& microbatch, const Tensor& expert_loads = {});
  // `d_stream` comes as the gradient of that output, and leaves as that of the input, if anything below that trains.
  void backward(const BlockRange& range, const SavedActivations& microbatch, StreamGradient& d_stream);
  // The carry's gradient, which goes with `d_stream`.
  Tensor d_carry(const SavedActivations& microbatch) const {
    return microbatch.carry() && settings_.backward ? d_carry_.first_rows(microbatch.carry().rows) : Tensor{};
  }
  int64_t carry_width() const { return carry_.width; }

  // After the last range's forward pass, gives `work` the normed stream. With `d_stream`, it then takes the gradient
  // that `work` has left back through the final norm.
  void run_head(const SavedActivations& microbatch, StreamGradient* d_stream, Callback<const HeadPass&> work);
  // The last stage has one of the two or, with an auxiliary head, both.
  Head& head() { return *head_; }
  Classifier& classifier() { return *classifier_; }
  // Goes before a backward pass through the head, and starts the carry's gradient; see BalancingLoss.
  void balance(const SavedActivations& microbatch, const Tensor& total, float share);

 private:
  // A block's input on the device, and its place in host memory. Both are "not given" unless it is offloaded.
  struct Offloaded {
    Tensor input;
    Tensor on_host;
  };

  Offloaded offloaded(const BlockRange& range, int64_t block, const SavedActivations& microbatch) const;
  op::Norm final_norm(const OpenLayer& ending, const SavedActivations& microbatch) const;

  Device& device_;
  const Architecture& architecture_;
  const ParameterTable& table_;
  Weights& weights_;
  PassSettings settings_;
  int first_trained_layer_;
  TensorParallel parallel_;
  Buffers buffers_;
  CarryLayout carry_;
  Tensor d_carry_;
  std::unique_ptr<Embedding> embedding_;
  std::vector<std::optional<Block>> blocks_;  // by their numbers; only those of this rank's ranges are there
  std::optional<Norm> final_norm_;
  std::optional<Head> head_;
  std::optional<Classifier> classifier_;
  std::optional<BalancingLoss> balancing_loss_;
  std::optional<InputOffload> offload_;
  int64_t longest_range_ = 0;
  Tensor normed_;
  Tensor inverse_rms_;
};

}  // namespace trireme
