#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "model/token_rows.h"
#include "model/weight_source.h"

namespace trireme {
namespace {

class RandomWeights final : public WeightSource {
 public:
  RandomWeights(Initialiser initialiser, uint64_t seed, DType dtype)
      : initialiser_(std::move(initialiser)), seed_(seed), dtype_(dtype) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    if (parameter.kind == Kind::kTokenRows)
      return read_rows_of_table(parameter, first, values, std::bind_front(&RandomWeights::read, this));
    if (parameter.role != Role::kMatrix || parameter.kind == Kind::kAdapterOut)
      return std::fill(values.begin(), values.end(), parameter.role == Role::kNorm ? 1 : 0);
    const RandomStream random(seed_, parameter.name);
    const float per_input = 1 / std::sqrt(static_cast<float>(parameter.cols));
    if (parameter.kind == Kind::kAdapterIn) {
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = per_input * static_cast<float>(2 * random.uniform(first + i) - 1);
      return;
    }
    const bool adds_to_stream = parameter.slot == Slot::kAttentionOut || parameter.slot == Slot::kDown;
    const float deviation = initialiser_.deviation * (initialiser_.by_fan_in ? per_input : 1) *
                            (adds_to_stream ? initialiser_.residual_gain : 1);
    for (size_t i = 0; i < values.size(); ++i) values[i] = deviation * random.normal(first + i);
  }
  DType dtype() const override { return dtype_; }
  uint64_t fingerprint() const override { return seed_; }

 private:
  Initialiser initialiser_;
  uint64_t seed_;
  DType dtype_;
};

}  // namespace

std::unique_ptr<WeightSource> random_weights(const Architecture& architecture, uint64_t seed, DType dtype) {
  return std::make_unique<RandomWeights>(architecture.initialiser, seed, dtype);
}

}  // namespace trireme
