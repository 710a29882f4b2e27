#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "model/token_rows.h"
#include "model/weight_source.h"

namespace trireme {
namespace {

// Square blocks of orthogonal rows, each row as long as a fresh normal vector.
std::vector<double> orthogonal_features(const RandomStream& random, int64_t count, int64_t size) {
  std::vector<double> rows(count * size);
  const auto row = [&](int64_t i) { return std::span(rows).subspan(i * size, size); };
  const auto dot = [&](int64_t a, int64_t b) {
    return std::inner_product(row(a).begin(), row(a).end(), row(b).begin(), 0.0);
  };
  const RandomStream lengths = random.fork("lengths");
  for (int64_t i = 0; i < count; ++i) {
    double square = 0;
    for (int64_t c = 0; c < size; ++c) {
      row(i)[c] = random.normal(i * size + c);
      square += std::pow(lengths.normal(i * size + c), 2);
    }
    for (int64_t earlier = i - i % size; earlier < i; ++earlier) {
      const double along = dot(i, earlier) / dot(earlier, earlier);
      for (int64_t c = 0; c < size; ++c) row(i)[c] -= along * row(earlier)[c];
    }
    const double scale = std::sqrt(square / dot(i, i));
    for (double& value : row(i)) value *= scale;
  }
  return rows;
}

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
    if (parameter.site == Site::kRandomFeatures) {
      const std::vector<int64_t>& shape = parameter.stored.shape;
      const std::vector<double> all = orthogonal_features({seed_, parameter.name}, shape[0], shape[1]);
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(all[first + i]);
      return;
    }
    const float bound = uniform_bound(parameter);
    if (bound == 0 && (parameter.role != Role::kMatrix || parameter.kind == Kind::kAdapterOut))
      return std::fill(values.begin(), values.end(), parameter.initial_value);
    const RandomStream random(seed_, parameter.name);
    const float per_input = 1 / std::sqrt(static_cast<float>(parameter.cols));
    if (bound > 0) {
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = bound * static_cast<float>(2 * random.uniform(first + i) - 1);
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
  // 0 for what is not drawn uniformly.
  float uniform_bound(const Parameter& parameter) const {
    if (parameter.kind == Kind::kAdapterOut || (!initialiser_.is_uniform && parameter.kind != Kind::kAdapterIn))
      return 0;
    if (!parameter.is_adapter() && (parameter.site == Site::kTable || parameter.site == Site::kChannels))
      return initialiser_.deviation;
    const int64_t inputs = parameter.role == Role::kMatrix ? parameter.cols : parameter.fan_in;
    return inputs > 0 ? 1 / std::sqrt(static_cast<float>(inputs)) : 0;
  }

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
