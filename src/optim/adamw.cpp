#include "optim/adamw.h"

#include <algorithm>

namespace trireme {

AdamWStep::AdamWStep(const AdamWSettings& settings, int64_t step, double learning_rate, double gradient_norm)
    : op_{.learning_rate = learning_rate,
          .beta1 = settings.betas.first,
          .beta2 = settings.betas.second,
          .epsilon = settings.epsilon,
          .weight_decay = settings.weight_decay,
          // As torch.nn.utils.clip_grad_norm_ has it.
          .gradient_scale = settings.clip_norm > 0 ? std::min(1.0, settings.clip_norm / (gradient_norm + 1e-6)) : 1,
          .step = step} {}

op::AdamW AdamWStep::for_role(Role role) const {
  op::AdamW op = op_;
  if (role != Role::kMatrix) op.weight_decay = 0;
  return op;
}

}  // namespace trireme
