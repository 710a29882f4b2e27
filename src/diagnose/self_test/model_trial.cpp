#include "diagnose/self_test/model_trial.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/random.h"
#include "comm/single.h"
#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "plan/footprint.h"

namespace trireme {
namespace {

using Values = ModelTrial::Values;

// Two microbatches, both with filler. Every batch has these lengths, since a GPU takes long to prepare for a shape.
constexpr std::array kLengths = {70, 9, 37, 2, 25};
constexpr int64_t kMicrobatchTokens = 96;

// Relative errors. In bf16, two right devices round differently, and the differences grow from update to update.
struct Tolerances {
  double loss;
  double norm;
  double gradient;
  double movement;
};
constexpr Tolerances kInF32 = {1e-5, 1e-4, 1e-4, 1e-3};
constexpr Tolerances kInBF16 = {3e-3, 3e-2, 6e-2, 0.3};

SampleSet random_batch(const StepSettings& settings, int update) {
  const Architecture& a = settings.architecture;
  const RandomStream random(update, "self-test");
  SampleSet batch;
  for (const int length : kLengths) {
    std::vector<int32_t> ids(length);
    std::vector<int32_t> labels(length);
    std::vector<int32_t> channels(a.channels.size() * length);
    for (int t = 0; t < length; ++t) {
      ids[t] = static_cast<int32_t>(random.below(batch.tokens() + t, a.vocabulary));
      labels[t] = t % 4 == 0 ? kNoTarget : ids[t];
    }
    for (size_t i = 0; i < channels.size(); ++i) channels[i] = static_cast<int32_t>(i % 2);
    if (length < 4 && settings.objective.takes_pairs()) continue;
    add_stand_in(batch, {ids, labels, channels, a.head.fills_masks ? Prediction::kInPlace : Prediction::kNext}, a,
                 settings.objective);
  }
  return batch;
}

// Reading what was never written then shows, whatever the memory held.
void fill_with_nan(Arena& arena, int64_t bytes) {
  Tensor whole = arena.take(Use::kWorkspace, DType::kF32, 1, 0);
  whole.cols = whole.stride = bytes / size_of(whole.dtype);
  if (bytes > 0) arena.device().upload(whole, std::vector<uint8_t>(bytes, 0xff).data());
}

Collector::Sink into(std::vector<Values>& tensors) {
  return [&tensors](const Parameter& parameter, std::span<const float> next) {
    if (tensors.empty() || tensors.back().parameter != parameter.name) tensors.push_back({parameter.name});
    tensors.back().values.insert(tensors.back().values.end(), next.begin(), next.end());
  };
}

std::vector<Values> changes(std::span<const Values> before, std::span<const Values> after, bool as_one) {
  std::vector<Values> tensors;
  for (size_t t = 0; t < before.size(); ++t) {
    if (!as_one || t == 0) tensors.push_back({as_one ? "the weights" : before[t].parameter});
    for (size_t i = 0; i < before[t].values.size(); ++i)
      tensors.back().values.push_back(after[t].values[i] - before[t].values[i]);
  }
  return tensors;
}

double mean_square(std::span<const Values> tensors) {
  double sum = 0;
  double count = 0;
  for (const Values& tensor : tensors) {
    for (const double value : tensor.values) sum += value * value;
    count += static_cast<double>(tensor.values.size());
  }
  return sum / count;
}

// Each tensor's error is measured against its own size plus a quarter of the model's: some gradients are only noise.
std::string farthest_tensor(std::string_view what, std::span<const Values> actual, std::span<const Values> expected,
                            double tolerance) {
  const double floor = std::sqrt(mean_square(expected)) / 4;
  double most = 0;
  std::string_view farthest;
  for (size_t t = 0; t < expected.size() && !std::isnan(most); ++t) {
    Values error = actual[t];
    for (size_t i = 0; i < error.values.size(); ++i) error.values[i] -= expected[t].values[i];
    const double off = std::sqrt(mean_square({&error, 1})) / (std::sqrt(mean_square(expected.subspan(t, 1))) + floor);
    if (off <= most) continue;
    most = off;
    farthest = expected[t].parameter;
  }
  return most <= tolerance ? "" : fmt::format("the {} of {} is off by {:.3g}%", what, farthest, 100 * most);
}

std::string first_far_number(std::string_view what, std::span<const double> actual, std::span<const double> expected,
                             double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::fabs(actual[i] - expected[i]) <= tolerance * expected[i]) continue;
    return fmt::format("the {} of update {} is {:.7g}, not {:.7g}", what, i + 1, actual[i], expected[i]);
  }
  return "";
}

}  // namespace

ModelTrial::ModelTrial(const TinyModel& model, DType dtype, int updates)
    : name_(fmt::format("the tiny {}, in {},", model.name, name_of(dtype))), settings_(model.settings) {
  for (int update = 0; update < updates; ++update) batches_.push_back(random_batch(settings_, update));
  if (dtype == DType::kF32) settings_.dtypes = {};
  settings_.microbatch_tokens = kMicrobatchTokens;
  settings_.batch = {batches_[0].size(), batches_[0].longest()};
  ReferenceDevice device;
  ReferenceDevice host;
  expected_ = train(device, host);
}

ModelTrial::Training ModelTrial::train(Device& device, Device& host) const {
  const TracedRank traced(settings_, 0);
  const int64_t device_bytes = traced.device_arena.used().total();
  const int64_t host_bytes = traced.host_arena.used().total();
  Arena device_arena(device, device_bytes);
  Arena host_arena(host, host_bytes, Place::kHost);
  fill_with_nan(device_arena, device_bytes);
  fill_with_nan(host_arena, host_bytes);
  if (host_bytes > 0) host_arena.pin_for(device);

  SingleRank alone;
  Step step(settings_, {device_arena, host_arena}, alone);
  step.load(*nf4_weights(settings_.architecture, random_weights(settings_.architecture, settings_.seed, DType::kF32)));
  std::vector<Values> start;
  step.collect_weights(into(start));

  Training training;
  for (const SampleSet& set : batches_) {
    std::vector<Sample> batch(set.size());
    for (int64_t i = 0; i < set.size(); ++i) batch[i] = set[i];
    const UpdateResult result = step.update(batch, std::ssize(training.losses), settings_.optimizer.lr);
    if (training.losses.empty()) step.collect_gradients(into(training.first_gradients));
    training.losses.push_back(result.score.loss());
    training.norms.push_back(result.gradient_norm);
  }
  std::vector<Values> end;
  step.collect_weights(into(end));
  device.synchronize();
  // Under stochastic rounding, a few values that round the other way are much of a small tensor's change.
  training.movement = changes(start, end, /*as_one=*/settings_.dtypes.master == DType::kBF16);
  return training;
}

std::string ModelTrial::fault_of(Device& device) const {
  const Training actual = train(device, *make_cpu_device());
  const Tolerances& most = settings_.dtypes.compute == DType::kF32 ? kInF32 : kInBF16;
  for (const std::string& fault :
       {farthest_tensor("first gradient", actual.first_gradients, expected_.first_gradients, most.gradient),
        first_far_number("loss", actual.losses, expected_.losses, most.loss),
        first_far_number("gradient norm", actual.norms, expected_.norms, most.norm),
        farthest_tensor("change", actual.movement, expected_.movement, most.movement)}) {
    if (!fault.empty()) return fmt::format("{} trains wrongly: {}", name_, fault);
  }
  return "";
}

}  // namespace trireme
