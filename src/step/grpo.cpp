#include "step/grpo.h"

#include <algorithm>
#include <cmath>

namespace trireme {
namespace {

struct RewardSpread {
  double mean = 0;
  double deviation = 0;
};

// A group of equal rewards has a deviation of exactly 0, however its mean is rounded.
RewardSpread spread_of(std::span<const Completion> group) {
  const auto count = static_cast<double>(group.size());
  RewardSpread spread;
  for (const Completion& each : group) spread.mean += (each.reward - group[0].reward) / count;
  spread.mean += group[0].reward;
  for (const Completion& each : group) spread.deviation += std::pow(each.reward - spread.mean, 2) / (count - 1);
  spread.deviation = std::sqrt(spread.deviation);
  return spread;
}

// With d the reference's log-probability less the policy's, a token's KL term is ratio * (e^d - d - 1), whose slope in
// the policy's is -d. Returns the terms' sum.
double add_kl_weights(Step& step, std::span<const Sample> batch, std::vector<float>& weights) {
  const std::vector<float> reference = step.log_probabilities(batch, /*of_reference=*/true);
  const std::vector<float> policy = step.log_probabilities(batch);
  double sum = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double d = reference[i] - policy[i];
    weights[i] += static_cast<float>(step.settings().objective.beta * d);
    sum += std::expm1(d) - d;
  }
  return sum;
}

}  // namespace

Sample Completion::sample() const {
  const int64_t targets = std::ssize(ids) - prompt_tokens;
  return {.ids = ids,
          .first_label = static_cast<int32_t>(prompt_tokens),
          .labelled = static_cast<int32_t>(targets),
          .targets = targets};
}

GrpoResult grpo_update(Step& step, std::span<const Completion> completions, int64_t generations, int64_t number,
                       const Rates& rates) {
  constexpr double kLeastDeviation = 1e-4;
  const StepSettings& settings = step.settings();
  const auto groups = static_cast<double>(std::ssize(completions) / generations);  // NOLINT(bugprone-integer-division)
  RewardSpread usual;
  double undecided = 0;
  double loss_sum = 0;
  int64_t tokens = 0;
  std::vector<Sample> batch;
  std::vector<float> weights;
  for (int64_t first = 0; first < std::ssize(completions); first += generations) {
    const RewardSpread spread = spread_of(completions.subspan(first, generations));
    usual = {usual.mean + spread.mean / groups, usual.deviation + spread.deviation / groups};
    undecided += spread.deviation == 0 ? 1 : 0;
    for (const Completion& each : completions.subspan(first, generations)) {
      const double advantage = (each.reward - spread.mean) / (spread.deviation + kLeastDeviation);
      const Sample sample = each.sample();
      tokens += sample.targets;
      loss_sum -= advantage * static_cast<double>(sample.targets);
      // One with no gradient is left out. But an update is made even if all are, since the optimizer's moments move.
      const bool has_gradient =
          advantage != 0 || settings.objective.beta > 0 || settings.architecture.balancing_weight > 0;
      if (!has_gradient && (!batch.empty() || &each != &completions.back())) continue;
      batch.push_back(sample);
      weights.insert(weights.end(), sample.targets, static_cast<float>(advantage));
    }
  }
  const double kl = settings.objective.beta > 0 ? add_kl_weights(step, batch, weights) : 0;
  // The step takes the mean over the targets that it is given, and the loss is that over all.
  for (float& weight : weights) weight *= static_cast<float>(weights.size()) / static_cast<float>(tokens);
  for (size_t done = 0; Sample & sample : batch) {
    sample.values = std::span(weights).subspan(done, sample.targets);
    done += sample.targets;
  }

  GrpoResult result{step.update(batch, number, rates)};
  result.update.score = {.loss_sum = loss_sum + settings.objective.beta * kl, .targets = tokens};
  result.metrics = {
      {"reward", "reward", usual.mean},
      {"completion_tokens", "length", static_cast<double>(tokens) / static_cast<double>(completions.size())},
      {"reward_deviation", "deviation", usual.deviation},
      {"equal_groups", "equal groups", undecided / groups, true}};
  if (settings.objective.beta > 0) result.metrics.push_back({"kl", "KL", kl / static_cast<double>(tokens)});
  return result;
}

}  // namespace trireme
