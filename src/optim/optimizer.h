#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "device/ops.h"
#include "model/parameters.h"
#include "optim/schedule.h"

namespace trireme {

// The decoupled ones are LLM Foundry's. Their decay follows the schedule but not the size of the learning rate.
enum class OptimizerName { kAdamW, kLion, kDecoupledAdamW, kDecoupledLion };

struct OptimizerSettings {
  OptimizerName name = OptimizerName::kAdamW;
  double lr = 2e-5;                                // at the schedule's peak
  std::optional<std::pair<double, double>> betas;  // empty for the optimizer's usual ones
  double epsilon = 1e-8;
  double weight_decay = 0;
  std::optional<bool> decays_all;  // or all but norms and biases; empty for the optimizer's usual way
  double clip_norm = 1;            // of the whole gradient; 0 for no clipping

  bool keeps_variance() const { return name == OptimizerName::kAdamW || name == OptimizerName::kDecoupledAdamW; }
  bool decoupled() const { return name == OptimizerName::kDecoupledAdamW || name == OptimizerName::kDecoupledLion; }
  bool decays_everything() const { return decays_all.value_or(decoupled()); }
  std::pair<double, double> betas_in_use() const;
};

// Flat buffers, as op::AdamW describes them. `variance` is given if the optimizer keeps one.
struct OptimizerBuffers {
  Tensor master;
  Tensor mean;
  Tensor variance;
  Tensor rounded;
  Tensor gradient;
};

// What one step does to every parameter, wherever its pieces lie.
class OptimizerStep {
 public:
  // `step` counts the steps taken, from 1.
  OptimizerStep(const OptimizerSettings& settings, int64_t step, const Rates& rates, double gradient_norm);

  bool is_first() const { return step_ == 1; }
  bool decays(Role role) const { return role == Role::kMatrix || settings_.decays_everything(); }
  Op op_for(const OptimizerBuffers& buffers, const Segments& segments) const;

 private:
  double weight_decay() const;

  OptimizerSettings settings_;
  int64_t step_;
  double learning_rate_;
  double gradient_scale_;
};

}  // namespace trireme
