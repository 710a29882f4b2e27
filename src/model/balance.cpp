#include "model/balance.h"

#include <cmath>

namespace trireme {

BalancingLoss::BalancingLoss(Arena& arena, const Architecture& architecture, const CarryLayout& carry,
                             TensorParallel& parallel, const PassSettings& settings)
    : device_(arena.device()),
      parallel_(parallel),
      columns_(carry.expert_usage),
      weight_(architecture.balancing_weight),
      factor_(static_cast<float>(static_cast<double>(architecture.experts()) /
                                 std::pow(architecture.all<MoeSpec>().size(), 2))),
      usage_(arena.take(Use::kWorkspace, DType::kF32, settings.tokens, columns_.count)),
      d_probabilities_(arena.take(Use::kWorkspace, DType::kF32, settings.tokens, architecture.experts())) {}

// A sample may lie across tensor-parallel ranks, so each works on all tokens.
void BalancingLoss::run(const SavedActivations& microbatch, const Tensor& total, float share, const Tensor& d_carry) {
  Collectives& group = parallel_.group();
  const Tensor usage = usage_.first_rows(microbatch.tokens().count());
  const Tensor d_probabilities = d_probabilities_.first_rows(usage.rows);
  const int64_t own_tokens = usage.rows / group.size();
  device_.run(op::Copy{group.slice_of(usage), columns_.of(microbatch.carry(), own_tokens)});
  group.wait(group.all_gather(usage));
  device_.run(op::BalanceLoss{total, d_probabilities, usage, microbatch.tokens().sample_starts, share * factor_,
                              share * factor_ * weight_});
  device_.run(op::Copy{columns_.of(d_carry, own_tokens).col_range(d_probabilities.cols, d_probabilities.cols),
                       group.slice_of(d_probabilities)});
}

}  // namespace trireme
