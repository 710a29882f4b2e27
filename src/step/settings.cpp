#include "step/settings.h"

#include <algorithm>
#include <numeric>

namespace trireme {

int64_t StepSettings::token_multiple() const {
  return round_up(std::min<int64_t>(divide_up(microbatch_tokens, 64), 256), std::lcm(32, layout.tensor));
}

PassSettings StepSettings::pass() const {
  const int64_t tokens = round_up(microbatch_tokens, token_multiple());
  const int64_t row_bytes = divide_up(architecture.vocabulary, layout.tensor) * size_of(dtypes.compute);
  return {.dtype = dtypes.compute,
          .tokens = tokens,
          .positions = batch.longest_sample,
          .head_rows = std::min(tokens, std::max<int64_t>(32, head.logit_bytes / row_bytes / 32 * 32)),
          .head_ids = head.ids,
          .backward = trains,
          .weighs_targets = trains && loss_group > 0,
          .recompute = recompute,
          .attention = attention};
}

}  // namespace trireme
