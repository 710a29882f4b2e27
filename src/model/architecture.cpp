#include "model/architecture.h"

#include <cmath>

namespace trireme {

float Lora::scale() const {
  const auto size = static_cast<double>(rank);
  return static_cast<float>(alpha / (rank_stabilised ? std::sqrt(size) : size));
}

}  // namespace trireme
