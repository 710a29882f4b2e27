#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/random.h"
#include "data/packing.h"
#include "model/stage.h"
#include "step/score.h"
#include "step/settings.h"

namespace trireme {

// The seam between the model and its loss. The host describes each microbatch, and the last stage then turns its normed
// stream into sums and a gradient, with no wait for the device.
class Objective {
 public:
  struct Microbatch {
    std::span<const Sample> samples;
    const FlatMicrobatch& flat;
    const RandomStream* dropout;  // null in a pass that only scores
  };

  struct Totals {
    Tensor loss;      // [1, 2] fp64 +=: the summed loss, and how many were right
    Tensor sums;      // [1, sum_count()] fp64 +=
    float share = 0;  // of each term in the loss
  };

  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  // How many further sums it keeps; see Score.
  virtual int64_t sum_count() const { return 0; }
  // Given the whole batch before its microbatches. Returns the terms of which the loss is the mean: its targets, pairs
  // or texts.
  virtual int64_t begin(std::span<const Sample> batch) = 0;
  // Appends to annotations that are empty, within the room that PassSettings has for them.
  virtual void annotate(const Microbatch& microbatch, Annotations& to) const = 0;
  // For a microbatch that has targets, or indices among its annotations.
  virtual void run(Stage& stage, const HeadPass& pass, const Totals& totals) = 0;
  // Fills in what follows from the score's `sums`.
  virtual void complete(Score& /*score*/) const {}
};

std::unique_ptr<Objective> make_objective(Arena& arena, const StepSettings& settings);

// The language model's, for one that has an auxiliary head.
std::unique_ptr<Objective> make_two_losses(Device& device, const AuxiliaryHeadSpec& spec);
// No loss: it adds each target's log-probability to its place in `out` [targets of the batch, 1].
std::unique_ptr<Objective> make_log_probabilities(Arena& arena, const StepSettings& settings, const Tensor& out);

// No loss either: it adds the normed stream at each target to its sample's row of `out` [samples of the batch, W].
std::unique_ptr<Objective> make_hidden_sums(Arena& arena, const StepSettings& settings, const Tensor& out);

// Adds a sample of these tokens in the form that the objective takes, for runs that have no data of their own.
void add_stand_in(SampleSet& samples, const SampleTokens& tokens, const Architecture& architecture,
                  const ObjectiveSettings& objective);

}  // namespace trireme
