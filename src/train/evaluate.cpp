#include "train/evaluate.h"

#include "base/log.h"
#include "train/engine.h"

namespace trireme {

Score evaluate(const Job& job, const Ranks& ranks, const Observer& observer) {
  std::optional<Materials> materials;
  ranks.together([&] { materials.emplace(job, /*trains=*/false, observer.download); });
  const Resolution resolution = plan_here(job, *materials, ranks);
  log::info("auto: {}", describe_autos(job, resolution.job));

  Engine engine(resolution, *materials->device, ranks.world(), *open_weights(materials->inputs, ranks));
  const Score score = engine.evaluate(materials->eval, observer.evaluation);
  engine.step().settle();
  if (!std::isfinite(score.loss())) {
    throw SharedError(
        RunError(job.model.source, "the loss is not finite", "the weights are damaged, or their training diverged"), 0);
  }
  return score;
}

}  // namespace trireme
