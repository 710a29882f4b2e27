#include "data/masking.h"

#include <algorithm>

namespace trireme {

int64_t Masking::targets_among(int64_t labelled, uint64_t draw) const {
  const double dither = RandomStream(draw, "count").uniform(0);
  return std::min(labelled, static_cast<int64_t>(rate * static_cast<double>(labelled) + dither));
}

TokenWalk::TokenWalk(const Sample& sample)
    : sample_(sample),
      random_(sample.draw, "masks"),
      candidates_left_(sample.labelled),
      targets_left_(sample.targets) {}

TokenWalk::Token TokenWalk::next() {
  const int64_t position = position_++;
  const Token token{sample_.ids[position], sample_.label(position)};
  if (sample_.prediction != Prediction::kDrawn || token.label == kNoTarget) return token;

  // Selection sampling: every choice of the targets among the candidates is as likely as any other.
  if (targets_left_ == 0 || static_cast<int64_t>(random_.below(3 * position, candidates_left_--)) >= targets_left_)
    return {token.id, kNoTarget};
  --targets_left_;
  return {replacement_for(token.id, position), token.label};
}

int32_t TokenWalk::replacement_for(int32_t id, uint64_t position) const {
  const Masking& masking = *sample_.masking;
  const uint64_t tenth = random_.below(3 * position + 1, 10);
  if (tenth < 8) return masking.mask_id;
  const int64_t ordinary = masking.vocabulary - std::ssize(masking.special_ids);
  if (tenth == 9 || ordinary <= 0) return id;
  auto other = static_cast<int32_t>(random_.below(3 * position + 2, ordinary));
  for (const int32_t special : masking.special_ids) other += special <= other ? 1 : 0;
  return other;
}

}  // namespace trireme
