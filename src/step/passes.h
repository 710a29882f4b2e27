#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/random.h"
#include "data/packing.h"
#include "model/stage.h"
#include "parallel/pipeline_schedule.h"
#include "parallel/placement.h"
#include "step/objective.h"

namespace trireme {

// Takes a batch through the model: packs it into microbatches, and runs this rank's share of them by the pipeline's
// schedule. With one stage that is plain gradient accumulation.
class Passes {
 public:
  struct Training {
    float sample_share;  // in the balancing loss
    RandomStream dropout;
    Tensor balancing_loss;  // [1, 1] fp64 +=, on the last stage
    Tensor expert_loads;    // see Stage::forward
  };

  Passes(const RankMemory& memory, const StepSettings& settings, const Placement& placement, Weights& weights);

  void prepare() { stage_.upload_constants(); }

  // Every rank packs the whole batch, and then runs `microbatches()` of its microbatches.
  void pack(std::span<const Sample> batch) { packer_.pack(batch); }
  int microbatches() const { return static_cast<int>(packer_.microbatches() / placement_.layout().data()); }
  // Those of the batch that fall to this data-parallel rank, without filler.
  int64_t tokens_here() const;
  // Forward only or, with `training`, with dropout and then backward. The last stage adds to `totals`.
  void run(Objective& objective, const Objective::Totals& totals, const std::optional<Training>& training = {});

  const PipelineSchedule& schedule() const { return schedule_; }

 private:
  struct Mailbox {
    Tensor buffer;
    Request transfer;
  };

  // The residual stream and the carry, or their gradients.
  struct Message {
    Tensor stream;
    Tensor carry;
  };

  struct Work {
    Objective& objective;
    const Objective::Totals& totals;
    const std::optional<Training>& training;
  };

  void forward(const PipelineAction& action, const Work& work);
  void backward(const PipelineAction& action, const Work& work);
  void run_head(const SavedActivations& saved, StreamGradient* d_stream, const Work& work);

  std::span<const Sample> samples_of(int microbatch, int data_rank) const;
  std::span<const Sample> samples_of(int microbatch) const {
    return samples_of(microbatch, placement_.mesh().data_rank());
  }
  TokenCounts count_tokens(int microbatch) const;
  int64_t message_size(int64_t tokens) const;
  void upload(int microbatch, SavedActivations& saved, const Work& work);
  void start_receiving(const PipelineAction& action);
  void take_message(const PipelineAction& action, const Message& to);
  void send_message(const PipelineAction& action, const Message& from);

  Device& device_;
  const Placement& placement_;
  Collectives& pipeline_;
  PassSettings pass_;
  int64_t width_;
  PipelineSchedule schedule_;
  Packer packer_;
  FlatMicrobatch flat_;
  std::vector<int32_t> draws_;         // empty for a model with no dropout
  std::vector<int32_t> target_draws_;  // empty unless its head has any
  Annotations annotations_;
  int64_t short_context_;  // see Rope; 0 if no sample can be longer
  Stage stage_;
  std::vector<SavedActivations> saved_;
  std::vector<Mailbox> mailboxes_;
  Tensor d_stream_;
};

}  // namespace trireme
