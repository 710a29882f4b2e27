#include "step/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace trireme {

int32_t Sampler::next(std::span<const float> logits) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw RunError("", "the model's logits are not finite", "its weights are damaged, or its training diverged");
  }
  const auto likeliest = std::ranges::max_element(logits);
  if (settings_.temperature == 0) return static_cast<int32_t>(likeliest - logits.begin());

  candidates_.clear();
  double total = 0;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    candidates_.emplace_back(std::exp((logits[id] - *likeliest) / settings_.temperature), id);
    total += candidates_.back().first;
  }

  // Popping a heap sorts only as many as top_p needs, and leaves them at the end.
  std::ranges::make_heap(candidates_);
  auto kept = candidates_.end();
  double kept_weight = 0;
  do {
    std::pop_heap(candidates_.begin(), kept--);
    kept_weight += kept->first;
  } while (kept != candidates_.begin() && kept_weight < settings_.top_p * total);

  double left = random_.uniform(draws_++) * kept_weight;
  for (; kept + 1 != candidates_.end() && left >= kept->first; ++kept) left -= kept->first;
  return kept->second;
}

}  // namespace trireme
