#include "optim/optimizer.h"

#include <algorithm>

namespace trireme {

std::pair<double, double> OptimizerSettings::betas_in_use() const {
  if (betas) return *betas;
  if (!keeps_variance()) return {0.9, 0.99};
  return {0.9, decoupled() ? 0.95 : 0.999};
}

OptimizerStep::OptimizerStep(const OptimizerSettings& settings, int64_t step, const Rates& rates, double gradient_norm)
    : settings_(settings),
      step_(step),
      learning_rate_(rates.learning_rate),
      // As torch.nn.utils.clip_grad_norm_ has it.
      gradient_scale_(settings.clip_norm > 0 ? std::min(1.0, settings.clip_norm / (gradient_norm + 1e-6)) : 1) {
  if (rates.beta1) settings_.betas = {*rates.beta1, settings.betas_in_use().second};
}

// The ops multiply this by the present learning rate.
double OptimizerStep::weight_decay() const {
  if (!settings_.decoupled()) return settings_.weight_decay;
  return settings_.lr > 0 ? settings_.weight_decay / settings_.lr : 0;
}

Op OptimizerStep::op_for(const OptimizerBuffers& buffers, const Segments& segments) const {
  const auto [beta1, beta2] = settings_.betas_in_use();
  if (!settings_.keeps_variance()) {
    return op::Lion{.master = buffers.master,
                    .mean = buffers.mean,
                    .rounded = buffers.rounded,
                    .gradient = buffers.gradient,
                    .learning_rate = learning_rate_,
                    .beta1 = beta1,
                    .beta2 = beta2,
                    .weight_decay = weight_decay(),
                    .gradient_scale = gradient_scale_,
                    .segments = segments};
  }
  return op::AdamW{.master = buffers.master,
                   .mean = buffers.mean,
                   .variance = buffers.variance,
                   .rounded = buffers.rounded,
                   .gradient = buffers.gradient,
                   .learning_rate = learning_rate_,
                   .beta1 = beta1,
                   .beta2 = beta2,
                   .epsilon = settings_.epsilon,
                   .weight_decay = weight_decay(),
                   .gradient_scale = gradient_scale_,
                   .step = step_,
                   .segments = segments};
}

}  // namespace trireme
