#pragma once

#include <cstdint>
#include <string_view>

namespace trireme {

// Counter-based random numbers: a draw is a pure function of the seed, the stream's name and an index. There is
// no state, so a result cannot depend on threads, ranks or the order of calls.
class RandomStream {
 public:
  RandomStream(uint64_t seed, std::string_view name);

  // An independent stream for each value: an epoch, an update, a tensor.
  RandomStream fork(uint64_t value) const { return RandomStream(mix(bits(value) ^ key_)); }
  RandomStream fork(std::string_view name) const { return {key_, name}; }

  uint64_t bits(uint64_t index) const { return mix(mix((index + 1) * kGoldenRatio + key_) ^ key_); }
  double uniform(uint64_t index) const { return static_cast<double>(bits(index) >> 11) * 0x1p-53; }  // [0, 1)
  uint64_t below(uint64_t index, uint64_t bound) const { return bits(index) % bound; }
  float normal(uint64_t index) const;  // mean 0, deviation 1

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15ULL;

  explicit RandomStream(uint64_t key) : key_(key) {}

  // The SplitMix64 finaliser. `bits` keys it twice, so that two streams are not shifts of one sequence.
  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

}  // namespace trireme
