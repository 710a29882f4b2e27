#include "plan/model_flops.h"

#include <algorithm>

#include "model/parameters.h"

namespace trireme {

double attended_pairs(const Architecture& architecture, int64_t block, std::span<const Sample> batch) {
  const auto window = static_cast<double>(architecture.window_of(block));
  double pairs = 0;
  for (const Sample& sample : batch) {
    const auto all = static_cast<double>(sample.length());
    const double seen = window > 0 ? std::min(all, window) : all;
    pairs += architecture.masked_lm ? all * all : seen * (seen + 1) / 2 + (all - seen) * seen;
  }
  return pairs;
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
      const int products = 1 + (passes_back ? 1 : 0) + (parameter.trains ? 1 : 0);
      (is_head || unit.layer == table.ending() ? per_target_ : per_token_) +=
          2.0 * products * static_cast<double>(parameter.size());
    }
  }
}

double ModelFlops::of(std::span<const Sample> batch) const {
  const Architecture& a = architecture_;
  double flops =
      per_token_ * static_cast<double>(tokens_in(batch)) + per_target_ * static_cast<double>(targets_in(batch));
  for (int64_t block = 0; block < a.blocks; ++block) {
    const int products = ParameterTable::block(block) >= first_trained_layer_ ? 6 : 2;
    flops += 2.0 * products * static_cast<double>(a.heads * a.head_size) * attended_pairs(a, block, batch);
  }
  return flops;
}

}  // namespace trireme
