#include "plan/model_flops.h"

#include "model/parameters.h"

namespace trireme {

double mixing_flops(const BlockSpec& block, std::span<const Sample> batch) {
  double flops = 0;
  for (const Sample& sample : batch)
    flops += block.mixing_flops(sample.second) + block.mixing_flops(sample.length() - sample.second);
  return flops;
}

// An element of a matrix costs 2 forward, 2 for its input's gradient if that is needed, and 2 for its own.
ModelFlops::ModelFlops(const Architecture& architecture) : architecture_(architecture) {
  const ParameterTable table(architecture, 1);
  first_trained_layer_ = table.first_trained_layer();
  for (const Unit& unit : table.units()) {
    const bool is_head = unit.layer == table.head();
    if (unit.layer < ParameterTable::block(0) && !is_head) continue;  // these are only looked up
    const bool passes_back = is_head || unit.layer >= first_trained_layer_;
    for (const Parameter& parameter : unit.parameters) {
      if (parameter.role != Role::kMatrix) continue;
      const int matmuls = 1 + (passes_back ? 1 : 0) + (parameter.trains ? 1 : 0);
      (is_head || unit.layer == table.ending() ? per_target_ : per_token_) +=
          2.0 * matmuls * static_cast<double>(parameter.size()) * parameter.use;
    }
  }
}

double ModelFlops::of(std::span<const Sample> batch) const {
  const Architecture& a = architecture_;
  double flops =
      per_token_ * static_cast<double>(tokens_in(batch)) + per_target_ * static_cast<double>(targets_in(batch));
  for (int64_t block = 0; block < a.depth(); ++block)
    flops += (ParameterTable::block(block) >= first_trained_layer_ ? 3 : 1) * mixing_flops(a.blocks[block], batch);
  return flops;
}

}  // namespace trireme
