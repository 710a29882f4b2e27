#include "base/random.h"

#include <cmath>
#include <numbers>

namespace trireme {

RandomStream::RandomStream(uint64_t seed, std::string_view name) : key_(mix(seed + kGoldenRatio)) {
  for (const char letter : name) key_ = mix(key_ + kGoldenRatio + static_cast<unsigned char>(letter));
}

float RandomStream::normal(uint64_t index) const {
  // Box-Muller on two 24-bit fields of one draw; the first is never zero.
  const uint64_t draw = bits(index);
  const float radius = static_cast<float>((draw >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(draw & 0xffffffU) * 0x1p-24F;
  return std::sqrt(-2.0F * std::log(radius)) * std::cos(2.0F * std::numbers::pi_v<float> * turn);
}

}  // namespace trireme
