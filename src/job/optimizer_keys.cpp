#include "job/keys.h"

namespace trireme {

std::vector<Key> optimizer_keys() {
  using namespace codec;
  return {
      key("optimizer.name", FIELD(optimizer.name), choice<OptimizerName>({{"adamw", OptimizerName::kAdamW}})),
      key("optimizer.lr", FIELD(optimizer.lr), number(0, 1e38)),
      key("optimizer.betas", FIELD(optimizer.adamw.betas), betas()),
      key("optimizer.eps", FIELD(optimizer.adamw.epsilon), number(1e-30, 1e6)),
      key("optimizer.weight_decay", FIELD(optimizer.adamw.weight_decay), number(0, 1e6)),
      key("optimizer.state_dtype", FIELD(optimizer.state_dtype), state_dtype()),
  };
}

}  // namespace trireme
