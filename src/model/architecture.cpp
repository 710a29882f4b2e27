#include "model/architecture.h"

#include <cmath>

namespace trireme {

float Lora::scale() const {
  const auto size = static_cast<double>(rank);
  return static_cast<float>(alpha / (rank_stabilised ? std::sqrt(size) : size));
}

bool infers_alike(Architecture a, Architecture b) {
  for (Architecture* each : {&a, &b}) {
    each->dropout = {};
    each->initialiser = {};
    each->padding_id = -1;
    // The rotation of a position does not depend on how many there are, unless it is scaled dynamically.
    if (!each->rope.frequencies.empty() && each->rope.dynamic_factor == 0)
      each->max_positions = each->rope.max_positions = 0;
  }
  return a == b;
}

}  // namespace trireme
