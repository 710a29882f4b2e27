#include "step/settings.h"

#include <algorithm>
#include <numeric>

#include "model/classifier.h"

namespace trireme {

int64_t StepSettings::token_multiple() const {
  return round_up(std::min<int64_t>(divide_up(microbatch_tokens, 64), 256), std::lcm(32, layout.tensor));
}

PassSettings StepSettings::pass() const {
  const int64_t tokens = round_up(microbatch_tokens, token_multiple());
  const int64_t row_bytes = divide_up(architecture.vocabulary, layout.tensor) * size_of(dtypes.compute);
  const bool annotates = objective.name != ObjectiveSettings::Name::kLanguageModel || architecture.auxiliary_head;
  const int64_t texts = round_up(std::min(tokens, 2 * batch.samples), Classifier::kRowMultiple);
  const std::optional<AuxiliaryHeadSpec>& auxiliary = architecture.auxiliary_head;
  const int64_t classes =
      auxiliary ? auxiliary->classifier.classes + 1 : (architecture.classifier ? architecture.classifier->classes : 0);
  const int64_t per_text = 1 + std::max<int64_t>(op::PairLoss::kColumns, classes);
  return {.dtype = dtypes.compute,
          .tokens = tokens,
          .positions = batch.longest_sample,
          .head_rows = std::min(tokens, std::max<int64_t>(32, head.logit_bytes / row_bytes / 32 * 32)),
          .head_ids = head.ids,
          .backward = trains,
          .texts = texts,
          .indices = annotates ? tokens + (auxiliary ? 3 : 1) * texts : 0,
          .values = annotates ? std::max(tokens, texts * per_text) : (trains && loss_group > 0 ? tokens : 0),
          .recompute = recompute,
          .attention = attention,
          .stripe_tokens = stripe_tokens,
          .shared_rank = shared_rank};
}

}  // namespace trireme
