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
    if (parameter.site == Site::kDecayRate) {  // as Transformers draws it
      for (size_t i = 0; i < values.size(); ++i)
        values[i] =
            static_cast<float>(std::log(std::lerp(0.01, 16.0, RandomStream(seed_, parameter.name).uniform(first + i))));
      return;
    }
    if (parameter.role != Role::kMatrix || parameter.kind == Kind::kAdapterOut)
      return std::fill(values.begin(), values.end(), parameter.initial_value);
    const RandomStream random(seed_, parameter.name);
    const float per_input = 1 / std::sqrt(static_cast<float>(parameter.cols));
    if (parameter.kind == Kind::kAdapterIn) {
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = per_input * static_cast<float>(2 * random.uniform(first + i) - 1);
      return;
    }
    const bool is_damped = parameter.site == Site::kBranchEnd || parameter.site == Site::kTransform;
    const float deviation = initialiser_.deviation * (initialiser_.by_fan_in ? per_input : 1) *
                            (is_damped ? initialiser_.residual_gain : 1);
    for (size_t i = 0; i < values.size(); ++i) values[i] = deviation * draw(random, first + i);
  }
  DType dtype() const override { return dtype_; }
  uint64_t fingerprint() const override { return seed_; }

 private:
  float draw(const RandomStream& random, uint64_t index) const {
    float value = random.normal(index);
    for (uint64_t again = 0; initialiser_.cutoff > 0 && std::abs(value) > initialiser_.cutoff; ++again)
      value = random.fork(again).normal(index);
    return value;
  }

  Initialiser initialiser_;
  uint64_t seed_;
  DType dtype_;
};

}  // namespace

std::unique_ptr<WeightSource> random_weights(const Architecture& architecture, uint64_t seed, DType dtype) {
  return std::make_unique<RandomWeights>(architecture.initialiser, seed, dtype);
}

}  // namespace trireme
