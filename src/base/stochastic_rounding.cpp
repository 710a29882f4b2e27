#include "base/stochastic_rounding.h"

#include <cmath>

#include "base/threads.h"

namespace trireme {

void round_stochastically(std::span<float> values, DType dtype, const RandomStream& random, int64_t first) {
  if (dtype == DType::kF32) return;
  const uint32_t dropped_bits = dtype == DType::kBF16 ? 0xffffU : 0x1fffU;
  parallel_for(std::ssize(values), 4096, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      float& value = values[i];
      if (dtype == DType::kF16 && std::fabs(value) < 0x1p-14F) {  // subnormals are evenly spaced
        const double steps = std::floor(std::fabs(value) * 0x1p24 + random.uniform(first + i));
        value = std::copysign(static_cast<float>(steps * 0x1p-24), value);
      } else if (std::fabs(value) < 0x1.fep127F) {  // the largest bf16
        const uint32_t noise = static_cast<uint32_t>(random.bits(first + i)) & dropped_bits;
        value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + noise) & ~dropped_bits);
      }
    }
  });
}

}  // namespace trireme
