#include "train/train.h"

#include <algorithm>

#include "base/log.h"
#include "base/wording.h"
#include "text/chat_source.h"
#include "train/earlier_run.h"
#include "train/export.h"
#include "train/job_identity.h"
#include "train/loop.h"
#include "train/time_limit.h"

namespace trireme {
namespace {

void check_keep_best(const Job& job, const Materials& materials) {
  const auto& wanted = job.checkpoint.keep_best;
  std::vector<std::string> choices = {"true", "false"};
  for (const NamedSamples& set : materials.eval) {
    if (wanted == "" || wanted == set.name) return;
    if (!set.name.empty()) choices.push_back(set.name);
  }
  if (!wanted) return;
  throw InputError(job.place_of("checkpoint.keep_best"),
                   materials.eval.empty() ? "the job has nothing to evaluate on"
                                          : fmt::format("'{}' is not a set of data.eval", shorten(*wanted)),
                   materials.eval.empty() ? "give data.eval, or set it to false" : "give " + list_of(choices, "or"));
}

// An adapter names model.source as its base, which is wrong if train.from has changed those weights.
void merge_unless_the_base_is_unchanged(Job& job) {
  if (!job.model.lora || job.model.export_adapter == false) return;
  if (job_of(Checkpoint::find(job.train.from, "")->manifest().job, job.train.from).model.export_adapter == true) return;
  if (job.model.export_adapter) {
    throw InputError(job.place_of("export.lora"),
                     "an adapter would be for the weights of train.from, which no other tool can load",
                     "set it to merged; or `trireme export` that checkpoint, and give the result as model.source");
  }
  job.model.export_adapter = false;
}

// What `trireme export` needs besides the tensors.
std::vector<ModelFiles::Entry> source_files(const ModelFiles& exported) {
  std::vector<ModelFiles::Entry> files = exported.others;
  files.push_back({"config.json", exported.config});
  return files;
}

// One `trireme train`, from its checks to its exported model. All ranks make the same calls.
class Run {
 public:
  Run(const Job& job, const TrainOptions& options, const Ranks& ranks, const Observer& observer)
      : asked_(job),
        job_(job),
        options_(options),
        ranks_(ranks),
        observer_(observer),
        shelf_(RunFolder::shelf_location(job)) {}

  // Reads and checks everything, and changes nothing. Returns the earlier status.json if nothing is left to do.
  std::optional<std::string> prepare() {
    ranks_.on_leader([&] { folder_.emplace(job_, options_.overwrite, ranks_.watchdog()); });
    earlier_.emplace(ranks_, folder(), shelf_, options_.overwrite);
    settle_choices();
    earlier_->require_same(job_, {});

    ranks_.together([&] {
      materials_.emplace(job_, /*trains=*/true, observer_.download);
      schedule_ = make_schedule(job_, materials_->train);
      check_keep_best(job_, *materials_);
      record_.fingerprints = materials_->fingerprints();
    });
    const JobRecord* before = earlier_->record();
    resolution_ =
        plan_here(job_, *materials_, ranks_,
                  before != nullptr ? with_earlier_memory_settings(job_, ranks_.size(), *before) : std::nullopt);

    open_starting_weights();  // only now, since they may be a long download
    earlier_->require_same(job_, record_.fingerprints);
    ranks_.together([&] { model_files_.emplace(materials_->inputs); });
    Job& resolved = resolution_.job;
    if (!resolved.export_dtype) resolved.export_dtype = start_->dtype();
    resolved.model.export_adapter = !model_files_->adapter_base.empty();
    resolved.train.stall_timeout = job_.train.stall_timeout.value_or(Vitals::kFirstTimeout);
    record_.ranks = ranks_.size();
    for (const Setting& setting : settings_of(resolved)) record_.settings[setting.key] = setting.value;
    log::info("auto: {}", describe_autos(asked_, resolved));

    const std::string finished = ranks_.from_leader([&] { return finished_status().value_or(""); });
    return finished.empty() ? std::nullopt : std::optional(finished);
  }

  TrainResult execute() {
    status_.updates = schedule_.updates;
    if (const Checkpoint* checkpoint = earlier_->checkpoint())
      status_.last_update = checkpoint->manifest().state.update;
    ranks_.on_leader([&] {
      folder_->claim(shelf_);
      write_status(job_.output, status_);
    });
    ranks_.watchdog().vitals().set_updates_done(status_.last_update);
    ranks_.watchdog().publish(job_.output, status_.details());
    try {
      status_.ending = train_and_export();
    } catch (const SharedError& error) {
      record_failure(error.ending);
      throw;
    }
    ranks_.on_leader([&] { write_status(job_.output, status_); });
    return {*status_.ending, status_.json() + "\n"};
  }

  // Without its destructors, which could wait for a save or free what is still being sent.
  [[noreturn]] void fail_alone(const std::exception& exception) const {
    const Ending ending = ending_of(exception, ranks_.rank());
    log::write_to_file_only(log::Level::kError, ending.cause);
    ranks_.watchdog().fail(ending);
  }

 private:
  RunFolder* folder() { return folder_ ? &*folder_ : nullptr; }

  // Those that must be the same on all ranks, and in a later run, though they depend on when they are made.
  void settle_choices() {
    if (const JobRecord* before = earlier_->record()) ranks_.together([&] { keep_earlier_choices(job_, *before); });
    const std::string today = ranks_.from_leader([] { return std::to_string(std::chrono::sys_days(local_date()).time_since_epoch().count()); });
    if (!job_.data.chat_date) job_.data.chat_date = std::chrono::sys_days(std::chrono::days(std::stoi(today)));
    if (job_.train.from.empty() || earlier_->checkpoint() != nullptr) return;
    job_.train.from =
        ranks_.from_leader([&] { return Checkpoint::find(job_.train.from, job_.place_of("train.from"))->location(); });
    log::info("starting from the weights of {}", job_.train.from);
    ranks_.together([&] { merge_unless_the_base_is_unchanged(job_); });
  }

  // A run that resumes may have outlived the checkpoint that it came from.
  void open_starting_weights() {
    if (job_.train.from.empty() || earlier_->checkpoint() == nullptr) {
      start_ = open_weights(job_, materials_->inputs, ranks_);
      record_.fingerprints[fingerprint::kWeights] = "hash " + as_hex(start_->fingerprint());
      return;
    }
    record_.fingerprints.insert(earlier_->record()->fingerprints.begin(), earlier_->record()->fingerprints.end());
    start_ = opened_on_demand([this] {
      SharedWeights weights = starting_weights(job_, materials_->inputs);
      check_starting_weights(record_, *weights, job_);
      return weights;
    });
  }

  std::optional<std::string> finished_status() const {
    const auto exports_alike = [&](const auto& setting) {
      const auto& before = folder_->earlier_record()->settings;
      return !setting.first.starts_with("export.") || !before.contains(setting.first) ||
             before.at(setting.first) == setting.second;
    };
    auto status = folder_->finished_status(schedule_.updates);
    if (status && std::ranges::all_of(record_.settings, exports_alike)) return status;

    const Checkpoint* checkpoint = earlier_->checkpoint();
    if (checkpoint == nullptr && folder_->finished_status(std::nullopt)) {
      throw InputError(job_.place_of("output"),
                       job_.output.string() + " holds an earlier run that is finished, and no checkpoint to go on from",
                       "choose another folder with output=..., or replace it with --overwrite");
    }
    if (checkpoint != nullptr && checkpoint->manifest().state.update > schedule_.updates) {
      throw InputError(job_.place_of("train.duration"),
                       fmt::format("{} is {}, but {} is beyond that", job_.train.duration.text(),
                                   count_of(schedule_.updates, "update"), checkpoint->location()),
                       "give a longer duration, or another output folder, or start afresh with --overwrite");
    }
    return std::nullopt;
  }

  Ending train_and_export() {
    ranks_.together([&] {
      make_folder(RunFolder::log_path(job_.output, ranks_.rank()).parent_path());  // hosts need not share this folder
      log_file_.emplace(RunFolder::log_path(job_.output, ranks_.rank()));
    });
    const auto time_limit = ranks_.leads() ? slurm_time_limit() : std::nullopt;
    ranks_.now(Activity::kLoading);
    Engine& engine = engine_.emplace(resolution_, *materials_->device, ranks_);
    ShelfState shelf_state = earlier_->restore(engine, start_);
    const RunState state = shelf_state.newest ? take_up(*shelf_state.newest, shelf_state.whole) : RunState();
    ranks_.on_leader([&] { folder_->start_from(state, resolution_.job, record_); });

    Saver& saver = saver_.emplace(Saver::Parts{resolution_.job, ranks_, engine.step(), shelf_, record_,
                                               source_files(*model_files_), [this] { folder_->secure(); }},
                                  std::move(shelf_state));
    if (job_.checkpoint.every.amount > 0 || job_.checkpoint.keep_best) saver.check_shelf();
    Checkpointing checkpoints(resolution_.job, ranks_, saver, shelf_, status_);
    TrainingLoop loop({resolution_.job, schedule_, *materials_, ranks_, engine, checkpoints, folder(), observer_,
                       status_, time_limit},
                      state);
    status_.startup_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - options_.launched).count();
    if (const std::optional<Ending> stopped = loop.run()) return *stopped;

    ranks_.now(Activity::kExporting);
    export_model(engine.step(), *start_, *model_files_, *resolution_.job.export_dtype,
                 RunFolder::model_path(job_.output));
    engine.step().settle();
    loop.check_ending();
    status_.rank_memory = ranks_.world().exchange(fmt::format(
        R"({{"rank":{},"arena_bytes":{},"planned_host_bytes":{},"peak_resident_bytes":{}}})", ranks_.rank(),
        engine.arena_bytes(), resolution_.footprint.of_rank(ranks_.rank()).host_bytes, peak_resident_bytes()));
    log::info("wrote {}; peak memory {}", RunFolder::model_path(job_.output).string(),
              format_bytes(peak_resident_bytes()));
    return {};
  }

  // Fits a checkpoint's state to this run, and says what has changed.
  RunState take_up(Manifest& manifest, const std::vector<int64_t>& whole) {
    RunState& state = manifest.state;
    log::info("resuming from {}, after {}{}", shelf_.location(state.update), count_of(state.update, "update"),
              manifest.job.ranks == ranks_.size() ? "" : " on " + count_of(manifest.job.ranks, "rank"));
    if (state.updates != schedule_.updates) {
      log::info("the run had {} and now has {}, so the learning rate jumps from {:.3e} to {:.3e}",
                count_of(state.updates, "update"), format_count(schedule_.updates), state.next_learning_rate,
                schedule_.rate(std::min(state.update, schedule_.updates - 1)));
    }
    const bool is_comparable =
        manifest.job.fingerprints[fingerprint::kEvaluationData] == record_.fingerprints[fingerprint::kEvaluationData] &&
        manifest.job.settings["checkpoint.keep_best"] == record_.settings["checkpoint.keep_best"];
    if (state.best && !is_comparable)
      log::warning("the evaluation has changed, so {} no longer counts as the best",
                   shelf_.location(state.best->update));
    if (state.best && (!is_comparable || std::ranges::count(whole, state.best->update) == 0)) state.best.reset();

    status_.resumed_from = state.update;
    if (ranks_.leads())
      record_event(job_.output, "resume", fmt::format(R"("step":{},"ranks":{})", state.update, ranks_.size()));
    return state;
  }

  void record_failure(const Ending& ending) {
    status_.ending = ending;
    log::write_to_file_only(log::Level::kError, ending.cause);
    try {
      if (ranks_.leads()) write_status(job_.output, status_);
    } catch (const std::exception&) {
      log::warning("status.json could not be written");  // and the first failure is the one to report
    }
  }

  const Job& asked_;
  Job job_;
  const TrainOptions& options_;
  const Ranks& ranks_;
  const Observer& observer_;
  Shelf shelf_;
  std::optional<RunFolder> folder_;  // on rank 0
  std::optional<EarlierRun> earlier_;
  std::optional<Materials> materials_;
  Schedule schedule_;
  Resolution resolution_;
  JobRecord record_;
  SharedWeights start_;
  std::optional<ModelFiles> model_files_;
  RunStatus status_;
  std::optional<log::ToFile> log_file_;
  std::optional<Engine> engine_;
  std::optional<Saver> saver_;
};

}  // namespace

TrainResult train(const Job& job, const TrainOptions& options, const Ranks& ranks, const Observer& observer) {
  std::optional<Run> run;
  ranks.together([&] { run.emplace(job, options, ranks, observer); });
  try {
    const std::optional<std::string> finished = run->prepare();
    if (!finished) return run->execute();
    log::info("{} is finished already; to train on, give a longer train.duration, and to start afresh, --overwrite",
              job.output.string());
    return {{}, *finished};
  } catch (const SharedError&) {
    throw;
  } catch (const std::exception& exception) {
    run->fail_alone(exception);
  }
}

}  // namespace trireme
