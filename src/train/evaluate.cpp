#include "train/evaluate.h"

#include "base/log.h"
#include "train/engine.h"
#include "train/plan_here.h"
#include "train/verified_load.h"

namespace trireme {

Evaluation evaluate(const Job& asked, const Ranks& ranks, const Observer& observer) {
  Job job = asked;
  ranks.together([&] { inherit_trainable_tokens(job); });
  RankDevice on(job, ranks);
  std::optional<RunInputs> run_inputs;
  ranks.together([&] { run_inputs.emplace(job, /*trains=*/false, observer.download); });
  const Resolution resolution = plan_here(job, *run_inputs, on, ranks);
  log::info("auto: {}", describe_autos(job, resolution.job));

  Engine engine(resolution, on, ranks);
  load_verified(engine, *open_weights(resolution.job, run_inputs->files, ranks), run_inputs->files.base_hasher(),
                ranks);
  const auto show_progress = [&](double share) {
    observer.evaluation(share);
    return true;
  };
  Evaluation evaluation;
  for (const NamedSamples& set : run_inputs->eval) {
    const Score score = *engine.evaluate(set.samples, show_progress);
    evaluation.total += score;
    if (!set.name.empty()) evaluation.named_sets.emplace_back(set.name, score);
  }
  engine.step().synchronize();
  if (!std::isfinite(evaluation.total.loss())) {
    throw SharedError(
        RunError(job.model.source, "the loss is not finite", "the weights are damaged, or their training diverged"), 0);
  }
  return evaluation;
}

}  // namespace trireme
