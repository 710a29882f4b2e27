#include "train/evaluate.h"

#include <fmt/format.h>

#include <cmath>

#include "base/log.h"
#include "train/checkpoint/saved_files.h"
#include "train/plan_here.h"
#include "train/reference_scores.h"
#include "train/verified_load.h"

namespace trireme {
namespace {

// The reference is the one that the run of train.from began with.
void score_reference(const Job& job, RunInputs& run_inputs, Engine& engine, const Ranks& ranks,
                     const Observer& observer) {
  Job at_start = job;
  std::vector<ExtraTensor> known;
  ranks.together([&] {
    const std::unique_ptr<Checkpoint> checkpoint = Checkpoint::find(job.train.from, job.place_of("train.from"));
    const Job trained = job_of(checkpoint->manifest().job, checkpoint->location());
    at_start.train.from = trained.objective.name == job.objective.name ? trained.train.from : "";
    known = saved_files(*checkpoint).reference_scores;
  });
  ReferenceScores scores(run_inputs, job.order(), /*updates=*/0, std::move(known));
  if (scores.missing() > 0) {
    engine.load(*open_weights(at_start, run_inputs.files, ranks));
    ranks.now(Activity::kEvaluating);
    scores.score_missing(engine.step(), observer.evaluation);
  }
  scores.apply();
}

void refuse_new_head(const Job& job, Inputs& inputs) {
  const std::optional<ClassifierSpec>& classifier = inputs.architecture().classifier;
  if (!classifier || !classifier->is_new || !job.model.pretrained || !job.train.from.empty() ||
      inputs.origin()->adapter())
    return;
  throw InputError(job.place_of("model.source"),
                   "the model has no head for the job's classes, so a random one would be scored",
                   "name a trained one, as model.source=RUN/model or train.from=RUN, with its own objective.labels");
}

// A job that trains from scratch keeps its model.init when it is pointed at its own result.
void refuse_unread_weights(const Job& job, Inputs& inputs) {
  if (job.model.pretrained || !job.train.from.empty()) return;
  if (inputs.origin() != nullptr && !inputs.origin()->base_tensor_names(/*may_download=*/true).empty()) {
    throw InputError(job.place_of("model.init"),
                     fmt::format("it is random, so the weights of {} would not be the ones scored", job.model.source),
                     "add model.init=pretrained to score those, or train.from=RUN to score a run's");
  }
  log::warning("model.init is random, so this scores an untrained model; add train.from=RUN to score a run's");
}

}  // namespace

Evaluation evaluate(const Job& asked, const Ranks& ranks, const Observer& observer) {
  Job job = asked;
  const bool compares = job.objective.name == ObjectiveSection::Name::kDpo;
  ranks.together([&] {
    inherit_choices(job);
    if (!compares || !job.train.from.empty()) return;
    throw InputError(job.place_of("objective.name"),
                     "DPO's figures compare a model with its reference, and the job names only one",
                     "keep the reference as model.source, and add train.from=RUN");
  });
  RankDevice on(job, ranks);
  std::optional<RunInputs> run_inputs;
  ranks.together([&] {
    Inputs& files = run_inputs.emplace(job, /*trains=*/false, observer.download).files;
    refuse_unread_weights(job, files);
    refuse_new_head(job, files);
  });
  const Resolution resolution = plan_here(job, *run_inputs, on, ranks);
  log::info("auto: {}", describe_autos(job, resolution.job));

  Evaluator evaluator(resolution.job, *run_inputs, ranks);
  Engine engine(resolution, on, ranks);
  if (compares) score_reference(resolution.job, *run_inputs, engine, ranks, observer);
  load_verified(engine, *open_weights(resolution.job, run_inputs->files, ranks), run_inputs->files.base_hasher(),
                ranks);
  const auto show_progress = [&](double share) {
    observer.evaluation(share);
    return true;
  };
  Evaluation evaluation;
  for (const NamedSamples& set : run_inputs->eval) {
    const Evaluated score = *evaluator.evaluate(engine.step(), set.samples, show_progress);
    evaluation.total += score;
    if (!set.name.empty()) evaluation.named_sets.emplace_back(set.name, score);
  }
  engine.step().synchronize();
  if (!std::isfinite(evaluation.total.score.loss_sum + evaluation.total.score.auxiliary.loss_sum)) {
    throw SharedError(
        RunError(job.model.source, "the loss is not finite", "the weights are damaged, or their training diverged"), 0);
  }
  return evaluation;
}

}  // namespace trireme
