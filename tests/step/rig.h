#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "comm/single.h"
#include "step/step.h"
#include "support/opaque_device.h"

namespace trireme::test {

using Tensors = std::map<std::string, std::vector<float>>;

// Tied or not, with biases, and with a vocabulary and a block count that few layouts divide.
Architecture tiny_architecture(bool tied);

// Random tokens; the first `prompt` of each sample are not targets.
SampleSet random_samples(const std::vector<int>& lengths, int prompt = 0);
std::vector<Sample> all_of(const SampleSet& samples);

// For one rank in fp32, with batches of up to all these samples.
StepSettings settings_for(const Architecture& architecture, const SampleSet& samples);

// A rank's Step on the opaque device, with the CPU beside it as its host, in arenas of the planned size.
class Rig {
 public:
  // Without `weights`, random ones of which norms and biases are random too.
  explicit Rig(const StepSettings& settings, const WeightSource* weights = nullptr, Collectives* world = nullptr);
  ~Rig();

  Step& operator*() { return step_; }
  Step* operator->() { return &step_; }
  OpaqueDevice& device() { return device_; }

  // Empty on all ranks but 0.
  Tensors weights();
  Tensors gradients();

 private:
  std::unique_ptr<Collectives> alone_;
  OpaqueDevice device_;
  std::unique_ptr<Device> host_;
  std::unique_ptr<Collectives> world_;
  Arena device_arena_;
  Arena host_arena_;
  Step step_;
};

// One rank's Decoder in fp32, on any device.
class DecodingRig {
 public:
  DecodingRig(const Architecture& architecture, const WeightSource& weights, Device& device,
              const DecodingLimits& limits);

  Decoder* operator->() { return &step_.decoder(); }
  // For `on_token`: those of the first text under way.
  std::vector<float> logits();

 private:
  SingleRank alone_;
  Arena arena_;
  Step step_;
};

// Without rotation, a bias on the keys cancels in the softmax. Checks that its gradient is noise, and removes it.
void drop_key_biases(Tensors& gradients, const Architecture& architecture);

// Each tensor's difference, as a norm, is at most `tolerance` times the norm of the expected tensor.
::testing::AssertionResult are_close(const Tensors& actual, const Tensors& expected, double tolerance);

}  // namespace trireme::test
