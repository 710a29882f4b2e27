#include "train/reference_scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "train/job_identity.h"

namespace trireme {
namespace {

std::vector<bool> used_in_training(const SampleSet& samples, const OrderSettings& settings, int64_t updates) {
  std::vector<bool> used(samples.size());
  int64_t count = 0;
  for (BatchOrder order(samples, settings); order.clock().updates < updates && count < samples.size();) {
    order.next();
    for (const int64_t index : order.indices()) {
      count += used[index] ? 0 : 1;
      used[index] = true;
    }
  }
  return used;
}

}  // namespace

ReferenceScores::ReferenceScores(RunInputs& run_inputs, const OrderSettings& order, int64_t updates,
                                 std::vector<ExtraTensor> known) {
  const auto add = [&](SampleSet& samples, const std::vector<bool>& needed) {
    Set& set = sets_.emplace_back(Set{&samples, ExtraTensor{as_hex(samples.hash()), {samples.size(), 2}}});
    const auto found = std::ranges::find(known, set.scores.name, &ExtraTensor::name);
    if (found != known.end()) set.scores.values = found->values;
    set.scores.values.resize(2 * samples.size(), std::numeric_limits<float>::quiet_NaN());
    for (int64_t i = 0; i < samples.size(); ++i) {
      if (needed[i] && std::isnan(set.scores.values[2 * i])) set.missing.push_back(i);
    }
    missing_ += std::ssize(set.missing);
  };
  if (updates > 0) add(run_inputs.train, used_in_training(run_inputs.train, order, updates));
  for (NamedSamples& set : run_inputs.eval) add(set.samples, std::vector<bool>(set.samples.size(), true));
}

void ReferenceScores::score_missing(Step& step, const std::function<void(double)>& on_progress) {
  const int64_t all = missing_;
  for (Set& set : sets_) {
    for (std::span<const int64_t> rest = set.missing; !rest.empty();) {
      on_progress(static_cast<double>(all - missing_) / static_cast<double>(all));
      std::vector<Sample> batch(std::min(step.settings().batch.samples, std::ssize(rest)));
      std::ranges::transform(rest.first(batch.size()), batch.begin(), [&](int64_t i) { return (*set.samples)[i]; });
      const std::vector<float> terms = step.log_probabilities(batch);
      auto term = terms.begin();
      for (size_t i = 0; i < batch.size(); ++i) {
        const int64_t chosen = batch[i].first_targets();
        // In fp32 and in order, as an update adds them up.
        set.scores.values[2 * rest[i]] = std::accumulate(term, term + chosen, 0.0F);
        set.scores.values[2 * rest[i] + 1] = std::accumulate(term + chosen, term + batch[i].targets, 0.0F);
        term += batch[i].targets;
      }
      rest = rest.subspan(batch.size());
      missing_ -= std::ssize(batch);
    }
  }
}

std::vector<ExtraTensor> ReferenceScores::apply() {
  std::vector<ExtraTensor> tensors;
  for (Set& set : sets_) {
    set.samples->set_values(set.scores.values);
    // A set may serve twice, and its last use, as one to evaluate on, has all its scores.
    std::erase_if(tensors, [&](const ExtraTensor& other) { return other.name == set.scores.name; });
    tensors.push_back(set.scores);
  }
  return tensors;
}

}  // namespace trireme
