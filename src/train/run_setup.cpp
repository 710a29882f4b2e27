#include "train/run_setup.h"

#include <algorithm>
#include <chrono>

#include "base/log.h"
#include "base/wording.h"
#include "job/export_form.h"
#include "job/job_schedule.h"
#include "store/hub/pins.h"
#include "supervise/run_status.h"
#include "text/chat_source.h"
#include "train/checkpoint/saved_files.h"
#include "train/job_identity.h"
#include "train/plan_here.h"

namespace trireme {
namespace {

void check_keep_best(const Job& job, const RunInputs& run_inputs) {
  const auto& wanted = job.checkpoint.keep_best;
  std::vector<std::string> choices = {"true", "false"};
  for (const NamedSamples& set : run_inputs.eval) {
    if (wanted == "" || wanted == set.name) return;
    if (!set.name.empty()) choices.push_back(set.name);
  }
  if (!wanted) return;
  throw InputError(job.place_of("checkpoint.keep_best"),
                   run_inputs.eval.empty() ? "the job has nothing to evaluate on"
                                           : fmt::format("'{}' is not a set of data.eval", shorten(*wanted)),
                   run_inputs.eval.empty() ? "give data.eval, or set it to false" : "give " + list_of(choices, "or"));
}

void check_evaluation_keys(const Job& job, const RunInputs& run_inputs) {
  for (const auto& [key, is_set] :
       {std::pair{"eval.score", static_cast<bool>(job.eval.score)}, {"eval.patience", job.eval.patience > 0}}) {
    if (is_set && run_inputs.eval.empty())
      throw InputError(job.place_of(key), "the job has nothing to evaluate on",
                       "give data.eval or data.held_out, or remove the key");
  }
  const ObjectiveSettings objective = run_inputs.files.objective();
  const bool counts_classes = job.eval.metric == EvalMetric::kAccuracy || job.eval.metric == EvalMetric::kF1;
  if (counts_classes && !objective.takes_pairs() && objective.class_form == op::ClassLoss::Form::kRegression)
    throw InputError(job.place_of("eval.metric"), "the labels are numbers, so there are no classes to count",
                     "set it to loss");
}

// An adapter names model.source as its base, which is wrong if train.from has changed those weights.
void merge_unless_the_base_is_unchanged(Job& job) {
  if (!job.model.lora || job.model.export_lora == LoraExport::kMerged) return;
  const Job earlier = job_of(Checkpoint::find(job.train.from, "")->manifest().job, job.train.from);
  if (earlier.model.export_lora != LoraExport::kMerged) return;
  if (job.model.export_lora) {
    throw InputError(job.place_of("export.lora"),
                     "an adapter would be for the weights of train.from, which no other tool can load",
                     "set it to merged; or `trireme export` that checkpoint, and give the result as model.source");
  }
  job.model.export_lora = LoraExport::kMerged;
}

// With checkpoint.folder changed, the run would otherwise start again from nothing.
void refuse_to_overlook_checkpoints(const Job& job, const JobRecord& earlier) {
  Job before = job;
  if (const auto found = earlier.settings.find("checkpoint.folder"); found != earlier.settings.end())
    apply_override(before, found->first + "=" + found->second);
  const std::string location = RunFolder::store_location(before);
  const auto is_whole = [](const CheckpointStore::Entry& entry) { return entry.manifest_bytes.has_value(); };
  if (location == RunFolder::store_location(job) || std::ranges::none_of(RunFolder::store_of(before).list(), is_whole))
    return;
  throw InputError(job.place_of("checkpoint.folder"), "the earlier run's checkpoints are in " + location,
                   "name that folder, or copy the newest one to the new folder");
}

}  // namespace

RunSetup::RunSetup(const Job& asked, bool overwrite, const Ranks& ranks, const OnDownload& on_download)
    : job(asked), store(RunFolder::store_of(asked)), ranks_(ranks) {
  ranks_.on_leader([&] { folder_.emplace(job, overwrite, ranks_.watchdog()); });
  // A fault from here on is this run's ending, unless that would hide an earlier success.
  const bool records_faults = ranks_.leads() && !folder_->tells_of_success();
  const std::string details = records_faults ? folder_->status_of_model().details() : "";
  if (records_faults) ranks_.watchdog().publish(job.output, details, /*is_claimed=*/false);
  try {
    read_and_check(asked, overwrite, on_download);
  } catch (const SharedError& error) {
    if (records_faults && !is_refusal(error.ending))
      record_verdict(job.output, error.ending, saved_updates(), details, Standing::kFinal);
    throw;
  }
}

int64_t RunSetup::saved_updates() const {
  return earlier && earlier->checkpoint() != nullptr ? earlier->checkpoint()->manifest().state.update : 0;
}

void RunSetup::read_and_check(const Job& asked, bool overwrite, const OnDownload& on_download) {
  earlier.emplace(ranks_, folder(), store, overwrite);
  ranks_.watchdog().vitals().set_updates_done(saved_updates());
  fix_choices();
  earlier->require_same(job, {});
  on.emplace(job, ranks_);

  ranks_.together([&] {
    run_inputs.emplace(job, /*trains=*/true, on_download);
    schedule = make_schedule(job, run_inputs->train);
    check_keep_best(job, *run_inputs);
    check_evaluation_keys(job, *run_inputs);
    require_turn_end(job, run_inputs->files);
    record.fingerprints = run_inputs->fingerprints();
  });
  evaluator.emplace(job, *run_inputs, ranks_);
  if (job.objective.name == ObjectiveSection::Name::kGrpo) rollouts.emplace(job, *run_inputs, ranks_);
  const JobRecord* before = earlier->record();
  resolution = plan_here(job, *run_inputs, *on, ranks_,
                         before != nullptr ? with_earlier_memory_settings(job, ranks_.size(), *before) : std::nullopt);

  open_starting_weights();  // only now, since they may be a long download
  earlier->require_same(job, record.fingerprints);
  ranks_.together([&] { prepare_export(); });
  record.fingerprints.merge(hub_pins());
  Job& resolved = resolution.job;
  resolved.train.stall_timeout = job.train.stall_timeout.value_or(Vitals::kFirstTimeout);
  record.adapter_base = model_files->adapter_base;
  record.ranks = ranks_.size();
  log::info("auto: {}", describe_autos(asked, resolved));
  // As a number, it would drop the longer rows of other data. The samples' hash holds a resumed run to its length.
  if (!job.data.max_length) resolved.data.max_length.reset();
  for (const Setting& setting : settings_of(resolved)) record.settings[setting.key] = setting.value;

  finished_status = ranks_.from_leader([&] { return check_what_is_left().value_or(""); });
  if (!finished_status.empty() || resolved.model.export_lora != LoraExport::kBoth) return;
  const int64_t parameters = ParameterTable(run_inputs->files.architecture(), 1).parameter_count();
  ranks_.on_leader([&] { folder_->require_room_for_both(parameters * size_of(*resolved.export_dtype)); });
}

void RunSetup::prepare_export() {
  // A run that resumes may have outlived the checkpoint that it came from.
  const bool has_start = job.train.from.empty() || earlier->checkpoint() == nullptr;
  model_files.emplace(job, run_inputs->files).extra_tensors =
      has_start ? start->extra_tensors() : saved_files(*earlier->checkpoint()).extra_tensors;
  if (run_inputs->files.architecture().is_wrapped) model_files->wrapper_source = run_inputs->files.weights();
  Job& resolved = resolution.job;
  if (!resolved.export_dtype) resolved.export_dtype = start->dtype();
  if (!resolved.model.trainable_tokens) resolved.model.trainable_tokens = run_inputs->files.architecture().lora.tokens;
  resolved.model.export_lora = choose_lora_export(job, run_inputs->files);
  if (job.objective.name == ObjectiveSection::Name::kDpo || job.objective.name == ObjectiveSection::Name::kGrpo)
    resolved.objective.beta = job.objective.settings().beta;
  if (job.objective.name == ObjectiveSection::Name::kDpo)
    resolved.objective.loss = job.objective.loss.value_or(ObjectiveSection::Loss::kSigmoid);
  if (job.objective.name != ObjectiveSection::Name::kClassification) return;
  resolved.objective.labels = run_inputs->files.classes().labels.names();
  resolved.objective.loss = run_inputs->files.classes().loss();
}

// Those that must be the same on all ranks, and in a later run, though they depend on when they are made.
void RunSetup::fix_choices() {
  pin_hub_commits(earlier->record() != nullptr ? earlier->record()->fingerprints : HubPins());
  if (const JobRecord* before = earlier->record()) {
    ranks_.together([&] { keep_earlier_choices(job, *before); });
    record.started_in_version = before->started_in_version;
  }
  if (const Checkpoint* checkpoint = earlier->checkpoint(); checkpoint != nullptr && !job.model.config.empty())
    ranks_.together([&] { job.model.resumed_config = saved_files(*checkpoint).config; });
  const std::string today =
      ranks_.from_leader([] { return std::to_string(std::chrono::sys_days(local_date()).time_since_epoch().count()); });
  if (!job.data.chat_date) job.data.chat_date = std::chrono::sys_days(std::chrono::days(std::stoi(today)));
  if (job.train.from.empty() || earlier->checkpoint() != nullptr) return;
  job.train.from =
      ranks_.from_leader([&] { return Checkpoint::find(job.train.from, job.place_of("train.from"))->location(); });
  log::info("starting from the weights of {}", job.train.from);
  ranks_.together([&] {
    inherit_choices(job);
    merge_unless_the_base_is_unchanged(job);
  });
}

// A run that resumes may have outlived the checkpoint that it came from.
void RunSetup::open_starting_weights() {
  if (job.train.from.empty() || earlier->checkpoint() == nullptr) {
    start = open_weights(resolution.job, run_inputs->files, ranks_);
    record.fingerprints[fingerprint::kWeights] = "hash " + as_hex(start->fingerprint());
    return;
  }
  record.fingerprints.insert(earlier->record()->fingerprints.begin(), earlier->record()->fingerprints.end());
  start = opened_on_demand([this] {
    SharedWeights weights = starting_weights(resolution.job, run_inputs->files);
    check_starting_weights(record, *weights, job);
    return weights;
  });
}

// Returns the earlier status.json if nothing is.
std::optional<std::string> RunSetup::check_what_is_left() const {
  const auto exports_alike = [&](const auto& setting) {
    const auto& before = folder_->earlier_record()->settings;
    return !setting.first.starts_with("export.") || !before.contains(setting.first) ||
           before.at(setting.first) == setting.second;
  };
  auto status = folder_->finished_status(schedule.updates, job.eval.patience);
  if (status && std::ranges::all_of(record.settings, exports_alike)) return status;

  const Checkpoint* checkpoint = earlier->checkpoint();
  if (checkpoint == nullptr && folder_->earlier_record())
    refuse_to_overlook_checkpoints(job, *folder_->earlier_record());
  if (checkpoint == nullptr && folder_->finished_status(std::nullopt, 0)) {
    throw InputError(job.place_of("output"),
                     job.output.string() + " holds an earlier run that is finished, and no checkpoint to go on from",
                     "choose another folder with output=..., or replace it with --overwrite");
  }
  if (checkpoint != nullptr && checkpoint->manifest().state.update > schedule.updates) {
    throw InputError(job.place_of("train.duration"),
                     fmt::format("{} is {}, but {} is beyond that", job.train.duration.text(),
                                 count_of(schedule.updates, "update"), checkpoint->location()),
                     "give a longer duration, or another output folder, or start afresh with --overwrite");
  }
  return std::nullopt;
}

}  // namespace trireme
