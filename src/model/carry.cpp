#include "model/carry.h"

#include "model/architecture.h"

namespace trireme {

CarryLayout::CarryLayout(const Architecture& architecture, int tensor_degree) {
  const auto take = [&](int64_t count) {
    const Columns columns{width, count};
    width += round_up(count, 8);  // so that each starts aligned
    return columns;
  };
  if (architecture.balancing_weight > 0) expert_usage = take(2 * architecture.experts());
  if (architecture.layer_inputs) layer_inputs = take(architecture.depth() * architecture.layer_inputs->size);
  for (const AttentionSpec* attention : architecture.all<AttentionSpec>()) {
    if (attention->sharing != AttentionSpec::Sharing::kLends) continue;
    shared_kv.resize(std::max<size_t>(shared_kv.size(), attention->shared_kv + 1));
    shared_kv[attention->shared_kv] = take(2 * divide_up(attention->kv_heads, tensor_degree) * attention->head_size);
  }
}

}  // namespace trireme
