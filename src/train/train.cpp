#include "train/train.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "base/wording.h"
#include "supervise/time_limit.h"
#include "train/checkpoint/saved_files.h"
#include "train/job_identity.h"
#include "train/loop.h"
#include "train/reference_scores.h"
#include "train/results.h"
#include "train/run_setup.h"

namespace trireme {
namespace {

// One `trireme train`, from its first change to its exported model. All ranks make the same calls.
class Run {
 public:
  Run(RunSetup& setup, const TrainOptions& options, const Ranks& ranks, const Observer& observer)
      : setup_(setup), job_(setup.resolution.job), options_(options), ranks_(ranks), observer_(observer) {}

  TrainResult execute() {
    status_.updates = setup_.schedule.updates;
    status_.last_update = setup_.saved_updates();
    for (const SetSummary& set : setup_.run_inputs->files.summaries()) status_.data_sets.push_back(set.json());
    ranks_.on_leader([&] { claim_folder(); });
    ranks_.watchdog().publish(job_.output, status_.details());
    try {
      status_.ending = train_and_export();
    } catch (const SharedError& error) {
      record_failure(error.ending);
      throw;
    } catch (const std::exception& exception) {
      // From here, since the destructors could wait for a save, or free what is still being sent.
      const Ending ending = ending_of(exception, ranks_.rank());
      log::write_to_file_only(log::Level::kError, ending.cause);
      ranks_.watchdog().fail(ending);
    }
    ranks_.on_leader([&] {
      write_status(job_.output, status_);
      setup_.folder()->write_report();
    });
    return {*status_.ending, status_.json() + "\n"};
  }

 private:
  void claim_folder() {
    RunFolder& folder = *setup_.folder();
    // Only the adapter's own config names its base.
    if (ModelOrigin* origin = setup_.run_inputs->files.origin(); origin != nullptr && origin->adapter())
      folder.refuse_to_remove(origin->base_name());
    std::vector<std::string> source_files;
    for (ModelFiles::Entry& file : files_to_save(*setup_.model_files)) source_files.push_back(std::move(file.name));
    if (is_dpo()) source_files.emplace_back(kReferenceScoresFile);
    folder.claim(job_, setup_.store, source_files);
    const RunStatus earlier = folder.status_of_model();
    status_.model_update = earlier.model_update;
    status_.eval_loss = earlier.eval_loss;
    status_.eval_score = earlier.eval_score;
    write_status(job_.output, status_);
  }

  Ending train_and_export() {
    ranks_.together([&] {
      make_folder(RunFolder::log_path(job_.output, ranks_.rank()).parent_path());  // hosts need not share this folder
      log_file_.emplace(RunFolder::log_path(job_.output, ranks_.rank()));
    });
    const auto time_limit = ranks_.leads() ? slurm_time_limit() : std::nullopt;
    ranks_.now(Activity::kLoading);
    Engine& engine = engine_.emplace(setup_.resolution, *setup_.on, ranks_, options_.profile);
    if (engine.step().settings().objective.holds_reference()) engine.load_reference(*setup_.start);
    if (is_dpo()) score_reference(engine);
    StoredCheckpoints stored = setup_.earlier->restore(engine, setup_.start, setup_.run_inputs->files.base_hasher(),
                                                       setup_.record.base_hashes);
    setup_.model_files->base_hashes = setup_.record.base_hashes;
    const RunState state = stored.newest ? take_up(*stored.newest, stored.whole) : RunState();
    ranks_.on_leader([&] { setup_.folder()->start_from(state, job_, setup_.record); });

    Saver& saver = saver_.emplace(
        Saver::Parts{job_, ranks_, engine.step(), setup_.store, setup_.record, files_to_save(*setup_.model_files),
                     [this](bool of_fallback) { setup_.folder()->secure(of_fallback); }},
        std::move(stored));
    if (job_.checkpoint.every.amount > 0 || job_.checkpoint.keep_best) saver.check_store();
    Checkpointing checkpoints(job_, ranks_, saver, setup_.store, status_);
    TrainingLoop loop(
        {job_, setup_.schedule, *setup_.run_inputs, ranks_, engine, checkpoints, setup_.folder(), observer_, status_,
         time_limit, *setup_.evaluator, setup_.rollouts ? &*setup_.rollouts : nullptr},
        state);
    status_.startup_seconds = seconds_since(options_.launched);
    const std::optional<Ending> stopped = loop.run();
    if (engine.profiler() != nullptr) write_profile(*engine.profiler());
    if (stopped) return *stopped;

    const std::optional<Ending>& divergence = loop.divergence();
    const std::optional<int64_t> best =
        job_.export_best && job_.checkpoint.keep_best ? loop.earlier_best() : std::nullopt;
    if (!divergence || best) write_results(setup_, engine, best, loop.state(), ranks_, status_);
    if (divergence) {
      engine.step().synchronize();
      throw SharedError(*divergence);
    }
    loop.check_last_save();
    for (const std::string& record : ranks_.world().exchange(json_text(rank_record(engine, loop.work()))))
      status_.rank_memory.push_back(JsonValue::parse(record));
    log::info("wrote {}; peak memory {}", RunFolder::model_path(job_.output).string(),
              format_bytes(peak_resident_bytes()));
    return {};
  }

  bool is_dpo() const { return job_.objective.name == ObjectiveSection::Name::kDpo; }

  void score_reference(Engine& engine) {
    std::vector<ExtraTensor> known;
    if (const Checkpoint* checkpoint = setup_.earlier->checkpoint())
      ranks_.together([&] { known = saved_files(*checkpoint).reference_scores; });
    ReferenceScores scores(*setup_.run_inputs, job_.order(), setup_.schedule.updates, std::move(known));
    if (scores.missing() > 0) {
      log::info("scoring {} with the starting model, which is DPO's reference", count_of(scores.missing(), "pair"));
      engine.load(*setup_.start);
      ranks_.now(Activity::kEvaluating);
      scores.score_missing(engine.step(), observer_.evaluation);
    }
    setup_.model_files->reference_scores = scores.apply();
  }

  void write_profile(report::Profiler& profiler) const {
    profiler.measure_limit();
    const auto failure = ranks_.first_failure([&] { log::info("{}", profiler.write(job_.output / "profile")); });
    if (failure) log::warning("the profile was not written: {}", failure->cause);
  }

  // This rank's planned and real memory, and its time in updates.
  JsonValue rank_record(const Engine& engine, const Stragglers::Work& work) const {
    const RankFootprint& planned = setup_.resolution.footprint.of_rank(ranks_.rank());
    JsonValue record = {{"rank", ranks_.rank()},
                        {"arena_bytes", engine.arena_bytes()},
                        {"planned_host_bytes", planned.host_bytes},
                        {"peak_resident_bytes", peak_resident_bytes()}};
    if (const DeviceInfo info = engine.device().info(); info.is_gpu()) {
      record["planned_device_bytes"] = planned.device_bytes;
      record["device_bytes_in_use"] = info.memory_bytes - info.free_bytes;
    }
    record["busy_seconds"] = to_three_places(work.busy_seconds);
    record["waiting_seconds"] = to_three_places(work.seconds - work.busy_seconds);
    return record;
  }

  // Fits a checkpoint's state to this run, and says what has changed.
  RunState take_up(Manifest& manifest, const std::vector<int64_t>& whole) {
    RunState& state = manifest.state;
    log::info("resuming from {}, after {}{}", setup_.store.location(state.update), count_of(state.update, "update"),
              manifest.job.ranks == ranks_.size() ? "" : " on " + count_of(manifest.job.ranks, "rank"));
    if (state.updates != setup_.schedule.updates) {
      log::info("the run had {} and now has {}, so the learning rate jumps from {:.3e} to {:.3e}",
                count_of(state.updates, "update"), format_count(setup_.schedule.updates), state.next_learning_rate,
                setup_.schedule.rate(std::min(state.update, setup_.schedule.updates - 1)));
    }
    const Job before = job_of(manifest.job, setup_.store.location(state.update));
    const bool scores_alike = before.eval_scorer().kind == job_.eval_scorer().kind &&
                              before.eval_scorer().regex == job_.eval_scorer().regex &&
                              before.eval_tokens() == job_.eval_tokens();
    const bool is_comparable = manifest.job.fingerprints[fingerprint::kEvaluationData] ==
                                   setup_.record.fingerprints[fingerprint::kEvaluationData] &&
                               before.checkpoint.keep_best == job_.checkpoint.keep_best &&
                               before.eval_metric() == job_.eval_metric() &&
                               (job_.eval_metric() != EvalMetric::kScore || scores_alike);
    if (!is_comparable)
      std::tie(state.least_loss, state.evaluations_without_gain) = std::pair(std::optional<double>(), 0);
    if (state.best && !is_comparable)
      log::warning("the evaluation has changed, so {} no longer counts as the best",
                   setup_.store.location(state.best->update));
    if (state.best && (!is_comparable || std::ranges::count(whole, state.best->update) == 0)) state.best.reset();

    status_.resumed_from = state.update;
    if (ranks_.leads()) record_event(job_.output, "resume", state.update, {{"ranks", ranks_.size()}});
    return state;
  }

  void record_failure(const Ending& ending) {
    status_.ending = ending;
    log::write_to_file_only(log::Level::kError, ending.cause);
    try {
      if (!ranks_.leads()) return;
      write_status(job_.output, status_);
      setup_.folder()->write_report();
    } catch (const std::exception&) {
      log::warning("status.json could not be written");  // and the first failure is the one to report
    }
  }

  RunSetup& setup_;
  const Job& job_;
  const TrainOptions& options_;
  const Ranks& ranks_;
  const Observer& observer_;
  RunStatus status_;
  std::optional<log::ToFile> log_file_;
  std::optional<Engine> engine_;
  std::optional<Saver> saver_;
};

// A launcher repeats its command, and --overwrite would then remove the run's own work at each restart. Returns the
// set-up that resumes that work, or null if there is none.
std::unique_ptr<RunSetup> set_up_unfinished_run(const Job& job, const Ranks& ranks, const Observer& observer) {
  const auto look = [&] { return RunFolder::holds_unfinished_run(job.output, RunFolder::store_of(job)) ? "yes" : ""; };
  if (ranks.from_leader(look).empty()) return nullptr;
  try {
    auto setup = std::make_unique<RunSetup>(job, /*overwrite=*/false, ranks, observer.download);
    if (setup->saved_updates() == 0) return nullptr;
    log::info("{} holds an unfinished run of this job, so it resumes; --overwrite=always would start afresh",
              job.output.string());
    return setup;
  } catch (const SharedError& error) {
    // Only a refusal that overwriting is the remedy for, such as that of another job, is a reason to do so.
    if (!is_refusal(error.ending) || error.ending.remedy.find("--overwrite") == std::string::npos) throw;
    return nullptr;
  }
}

}  // namespace

TrainResult train(const Job& job, const TrainOptions& options, const Ranks& ranks, const Observer& observer) {
  std::unique_ptr<RunSetup> setup =
      options.overwrite == Overwrite::kUnlessUnfinished ? set_up_unfinished_run(job, ranks, observer) : nullptr;
  if (!setup) setup = std::make_unique<RunSetup>(job, options.overwrite != Overwrite::kNever, ranks, observer.download);
  if (setup->finished_status.empty()) return Run(*setup, options, ranks, observer).execute();
  log::info("{} is finished already; to train on, give a longer train.duration, and to start afresh, --overwrite",
            job.output.string());
  return {{}, setup->finished_status};
}

}  // namespace trireme
