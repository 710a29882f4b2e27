#include "train/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "base/json.h"
#include "base/log.h"
#include "base/wording.h"
#include "job/job_file.h"
#include "report/report.h"
#include "store/glob.h"
#include "train/checkpoint/checkpoint.h"

namespace trireme {
namespace {

// Missing if it cannot be read: scripts remove it, and a crash may cut it short.
Json read_status(const fs::path& output) {
  try {
    Json status = Json::read(output / "status.json", "unused");
    if (status.is_object()) return status;
  } catch (const InputError&) {
  }
  return Json::parse("null", "status.json", "unused");
}

bool has_succeeded(const fs::path& output) { return read_status(output)["exit_status"].integer_or(-1) == 0; }

bool is_run_folder(const fs::path& output) {
  try {
    if (read_status(output)["format"].string_or("") == "trireme-run") return true;
    return JobRecord::parse(read_file(output / JobRecord::kName), "").settings.contains("train.batch");
  } catch (const InputError&) {
    return false;
  }
}

bool holds_results(const fs::path& output, const Inventory& inventory) {
  std::error_code no_metrics;
  return !inventory.files_under("model/").empty() ||
         (fs::file_size(output / "metrics.jsonl", no_metrics) > 0 && !no_metrics);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code ignored;
  const fs::path relative =
      fs::weakly_canonical(path, ignored).lexically_relative(fs::weakly_canonical(folder, ignored));
  return !relative.empty() && *relative.begin() != "..";
}

bool is_same_place(const fs::path& a, const fs::path& b) { return lies_in(a, b) && lies_in(b, a); }

bool is_in_store(const fs::path& path, const fs::path& store) {
  std::error_code ignored;
  const fs::path relative =
      fs::weakly_canonical(path, ignored).lexically_relative(fs::weakly_canonical(store, ignored));
  return relative.string().starts_with("update-");
}

fs::path default_store(const fs::path& output) { return output / "checkpoints"; }

// The output folder and checkpoint.folder of the run that made the record.
Job folders_of(const JobRecord& record) {
  Job job;
  for (const char* key : {"output", "checkpoint.folder"}) {
    if (const auto found = record.settings.find(key); found != record.settings.end())
      apply_override(job, found->first + "=" + found->second);
  }
  return job;
}

// The newest says whose they are, for a run that resumes in another output folder takes over the earlier ones.
std::optional<Job> owner_of(const CheckpointStore& store) {
  const std::vector<CheckpointStore::Entry> entries = store.list();
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (!entry->manifest_bytes || entry->is_in_fallback) continue;
    try {
      return folders_of(Checkpoint(store.location(*entry), *entry->manifest_bytes).manifest().job);
    } catch (const Damage&) {
      // An earlier one may say.
    }
  }
  return std::nullopt;
}

// Checkpoints in OUTPUT/checkpoints are that folder's, even as copies, unless another run has saved them to this place.
bool default_store_is_lent(const fs::path& output) {
  try {
    const std::optional<Job> owner = owner_of(CheckpointStore(default_store(output)));
    return owner && is_same_place(owner->checkpoint.folder, default_store(output)) &&
           !is_same_place(owner->output, output);
  } catch (const InputError&) {
    return false;  // or a checkpoint of a later format could not be overwritten
  }
}

// The next start would take them for data.
void refuse_results_as_data(const Job& job, std::span<const fs::path> sources, std::string_view key) {
  for (const fs::path& source : sources) {
    if (source.is_absolute() && is_same_place(source, job.output)) {
      throw InputError(job.place_of(key), source.string() + " is also the output folder, so results would become data",
                       "name the files, or choose another output folder");
    }
    for (const char* name : {"metrics.jsonl", "status.json", "model/config.json", "model/vocab.txt"}) {
      if (const Glob glob(source); !glob.has_wildcards() || !glob.matches((job.output / name).string())) continue;
      throw InputError(job.place_of(key),
                       fmt::format("{} would match the run's own {}", source.string(), (job.output / name).string()),
                       "narrow the pattern, or choose an output folder outside it");
    }
  }
}

void refuse_foreign_files(const Job& job) {
  std::vector<std::string> present = Inventory::fixed_names_in(job.output);
  std::error_code absent;
  if (!fs::is_empty(RunFolder::model_path(job.output), absent) && !absent) present.emplace_back("model");
  if (present.empty()) return;
  throw InputError(job.place_of("output"),
                   fmt::format("{} holds {}, which no Trireme run wrote", job.output.string(), list_of(present)),
                   "choose another output folder");
}

// The length of the lines that came before the state was saved. A kill may have torn the last one.
int64_t bytes_of_metrics_until(const fs::path& file, const RunState& state) {
  int64_t bytes = 0;
  std::ifstream stream(file);
  for (std::string line; state.update > 0 && std::getline(stream, line) && !stream.eof();
       bytes += std::ssize(line) + 1) {
    constexpr std::string_view kStep = R"("step":)";
    const size_t at = line.find(kStep);
    const int64_t step = at == std::string::npos ? 0 : std::strtoll(&line[at + kStep.size()], nullptr, 10);
    const bool is_evaluation = line.starts_with(R"({"event":"eval")");
    if (step > state.update || (step == state.update && is_evaluation && state.evaluation_pending)) break;
  }
  return bytes;
}

}  // namespace

RunFolder::RunFolder(const Job& job, bool overwrite, Watchdog& watchdog)
    : job_(job), overwrite_(overwrite), watchdog_(watchdog) {
  const bool has_had_a_run = is_run_folder(job.output);
  if (!has_had_a_run) refuse_foreign_files(job);
  take_leases(/*creating=*/false);
  inventory_.emplace(job.output, has_had_a_run);
  refuse_results_as_data(job, job.data.train, "data.train");
  refuse_results_as_data(job, job.data.eval, "data.eval");
  std::vector<fs::path> inputs = {job.model.source, job.model.tokenizer, job.train.from, job.data.chat_template};
  inputs.insert(inputs.end(), job.data.train.begin(), job.data.train.end());
  inputs.insert(inputs.end(), job.data.eval.begin(), job.data.eval.end());
  for (const fs::path& input : inputs) {
    if (input.is_absolute() || is_s3_url(input.string())) refuse_to_remove(input);
  }
  had_status_ = is_present(job.output / "status.json");
  if (overwrite || !holds_results(job.output, *inventory_)) return;
  const fs::path record = job.output / JobRecord::kName;
  if (!is_present(record)) {
    throw InputError(job.place_of("output"),
                     job.output.string() + " holds the results of an earlier run, which cannot be resumed",
                     "choose another folder with output=..., or replace them with --overwrite");
  }
  earlier_record_ = JobRecord::parse(read_file(record), record.string());
}

void RunFolder::refuse_to_remove(const fs::path& input) const {
  const fs::path& output = job_.output;
  std::vector<fs::path> at_stake = {model_path(output), output / CheckpointStore::kFallbackName};
  if (inventory_->has("adapter/")) at_stake.push_back(adapter_path(output));
  for (const std::string& name : Inventory::fixed_names_in(output)) at_stake.push_back(output / name);
  // A model's folder may be made of links.
  std::vector<fs::path> files = {input};
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(input, no_folder)) {
    if (entry.is_symlink(no_folder)) files.push_back(entry.path());
  }
  const std::string store = store_location(job_);
  const auto is_at_stake = [&](const fs::path& file) {
    return is_in_store(file, store) || (overwrite_ && is_in_store(file, default_store(output))) ||
           std::ranges::any_of(at_stake, [&](const fs::path& own) { return lies_in(file, own); });
  };
  const bool is_own_run = input == job_.train.from && (is_same_place(input, store) || is_same_place(input, output));
  if (!is_own_run && std::ranges::none_of(files, is_at_stake)) return;
  throw InputError(job_.place_of("output"),
                   fmt::format("a run in {} could remove {}, which this job reads", output.string(), input.string()),
                   "choose another output folder");
}

std::function<void()> RunFolder::on_loss_of(const std::string& location) {
  const Ending taken_over{ExitStatus::kFault, "", location + " was taken over by another run, or removed",
                          "let only one run use a folder", 0};
  return [this, taken_over] {
    watchdog_.publish({}, "");
    watchdog_.fail(taken_over);
  };
}

void RunFolder::take_prefix_lease() {
  const std::string& location = job_.checkpoint.folder;
  if (is_s3_url(location) && !prefix_lease_)
    prefix_lease_.emplace(open_storage(location), job_.place_of("checkpoint.folder"), on_loss_of(location));
}

void RunFolder::take_leases(bool creating) {
  for (const auto& [key, location] :
       {std::pair{"output", job_.output.string()}, {"checkpoint.folder", job_.checkpoint.folder}}) {
    if (location.empty() || is_s3_url(location)) continue;
    if (creating) make_folder(location);
    if (!fs::is_directory(location)) continue;
    const fs::path folder = fs::canonical(location);
    leases_.try_emplace(folder, folder, job_.place_of(key), on_loss_of(location), Lease::Terms());
  }
  try {
    take_prefix_lease();
  } catch (const RunError&) {
    if (creating) throw;  // until then, the listing of the checkpoints reports an outage, and status.json gets it
  }
}

std::optional<std::string> RunFolder::finished_status(std::optional<int64_t> updates, int64_t patience) const {
  if (!earlier_record_ || inventory_->files_under("model/").empty()) return std::nullopt;
  const Json status = read_status(job_.output);
  if (status["exit_status"].integer_or(-1) != 0) return std::nullopt;
  // A benchmark that stops early also ends with 0, and leaves the model of a shorter run in place.
  const bool ran_out = patience > 0 && status["evaluations_without_gain"].integer_or(0) >= patience;
  if (updates &&
      (status["updates"].integer_or(-1) != updates || (status["last_update"].integer_or(-1) != updates && !ran_out)))
    return std::nullopt;
  return read_file(job_.output / "status.json");
}

RunStatus RunFolder::status_of_model() const {
  RunStatus status;
  const Json earlier = read_status(job_.output);
  // The first release wrote no model_update, and exported only the last weights.
  const Json update = earlier[earlier["model_update"] || !tells_of_success() ? "model_update" : "last_update"];
  if (!update || inventory_->files_under("model/").empty()) return status;
  status.model_update = update.integer();
  if (earlier["eval_loss"]) status.eval_loss = earlier["eval_loss"].number();
  if (earlier["eval_score"]) status.eval_score = earlier["eval_score"].number();
  return status;
}

bool RunFolder::tells_of_success() const { return has_succeeded(job_.output); }

bool RunFolder::holds_unfinished_run(const fs::path& output, const CheckpointStore& store) {
  const std::string cause_id = read_status(output)["cause_id"].string_or("");
  if (has_succeeded(output) || cause_id == cause::kDiverged || cause_id == cause::kNotFinite) return false;
  return std::ranges::any_of(store.list(),
                             [](const CheckpointStore::Entry& entry) { return entry.manifest_bytes.has_value(); });
}

void RunFolder::require_room_for_both(int64_t model_bytes) const {
  if (is_present(adapter_path(job_.output)) && !inventory_->has("adapter/")) {
    throw InputError(
        job_.place_of("output"),
        fmt::format("the run would replace {}, which it did not write", adapter_path(job_.output).string()),
        "move that away, or set export.lora to merged");
  }
  fs::path existing = job_.output;
  while (!is_present(existing) && existing.has_relative_path()) existing = existing.parent_path();
  std::error_code unknown;
  const fs::space_info disk = fs::space(existing, unknown);
  // Some file systems report no size at all.
  if (unknown || disk.capacity == 0 || disk.available >= static_cast<uintmax_t>(model_bytes)) return;
  throw InputError(job_.place_of("output"),
                   fmt::format("the merged model takes {}, and its disk has {} free", format_bytes(model_bytes),
                               format_bytes(static_cast<int64_t>(disk.available))),
                   "make room; or set export.lora to adapter, and merge it elsewhere with `trireme export`");
}

void RunFolder::refuse_others_checkpoints(const CheckpointStore& store) const {
  const bool is_inside = lies_in(store_location(job_), job_.output);
  const bool is_default = is_inside && is_same_place(store_location(job_), default_store(job_.output));
  if (is_default && !default_store_is_lent(job_.output)) return;
  const std::optional<Job> saver = owner_of(store);
  if (!saver) return;
  const fs::path& owner = saver->output;
  const fs::path record = job_.output / JobRecord::kName;
  const bool has_moved_here = (is_inside || !is_present(owner)) && is_present(record) &&
                              folders_of(JobRecord::parse(read_file(record), record.string())).output == owner;
  if (is_same_place(owner, job_.output) || has_moved_here) return;
  // An unfinished run may go on in a new output folder. A finished one's checkpoints are among its results.
  if (!overwrite_ && !has_succeeded(owner)) return;
  throw InputError(job_.place_of("checkpoint.folder"),
                   fmt::format("{} holds the checkpoints of the run in {}", store_location(job_), owner.string()),
                   "give each run a folder of its own, or go on in that output folder, or remove them yourself");
}

void RunFolder::claim(const Job& resolved, CheckpointStore& store, std::span<const std::string> source_files) {
  refuse_others_checkpoints(store);
  take_leases(/*creating=*/true);
  if (!had_status_ && is_present(job_.output / "status.json")) {
    throw InputError(job_.place_of("output"),
                     "another run has used " + job_.output.string() + " while this one was starting",
                     "run the command again, or choose another folder");
  }
  if (overwrite_) {
    store.clear(source_files);
    // The earlier run may have had another checkpoint.folder, and a later one would find what it left here.
    for (const fs::path& folder : {default_store(job_.output), job_.output / CheckpointStore::kFallbackName}) {
      if (lies_in(folder, job_.output) && !(folder == default_store(job_.output) && default_store_is_lent(job_.output)))
        CheckpointStore(folder).clear(source_files);
    }
    inventory_->remove_all();
    write_file_atomically(job_.output / "job.yaml", write_job(resolved));
  }
  inventory_->record({});
  reserve_room_for_status(job_.output);
}

void RunFolder::start_from(const RunState& state, const Job& resolved, const JobRecord& record) {
  write_file_atomically(job_.output / "job.yaml", write_job(resolved));
  write_file_atomically(job_.output / JobRecord::kName, record.json());
  metrics_.emplace(job_.output / "metrics.jsonl", File::Mode::kAppend);
  metrics_bytes_ = bytes_of_metrics_until(metrics_->path(), state);
  fs::resize_file(metrics_->path(), metrics_bytes_);
  try_tensorboard([&] { tensorboard_.emplace(job_.output / "tensorboard", state.update, state.evaluation_pending); });
}

void RunFolder::try_tensorboard(const std::function<void()>& write) {
  try {
    write();
  } catch (const std::exception& exception) {
    tensorboard_.reset();  // a reader stops at a torn event
    log::warning("{}; training goes on, without TensorBoard's events", exception.what());
  }
}

void RunFolder::secure(bool for_fallback) {
  for (const auto& [folder, lease] : leases_) {
    if ((!for_fallback || is_same_place(folder, job_.output)) && !lease.is_held())
      throw RunError(folder.string(), "another run has taken it over", "let only one run use a folder");
  }
  if (!for_fallback && prefix_lease_ && !prefix_lease_->is_held())
    throw RunError(job_.checkpoint.folder, "another run has taken it over", "let only one run use a prefix");
  try {
    metrics_->sync();
  } catch (const Error&) {
    // The checkpoint matters more, and may be on another disk.
  }
}

void RunFolder::record_update(int64_t step, const UpdateResult& result, double learning_rate, int64_t tokens,
                              double epoch, double seconds, const JsonValue& more_fields) {
  using enum UpdateResult::Outcome;
  JsonValue line = {
      {"event", "step"},     {"step", step},     {"loss", result.score.loss()},     {"grad_norm", result.gradient_norm},
      {"lr", learning_rate}, {"tokens", tokens}, {"targets", result.score.targets}, {"seconds", seconds},
      {"epoch", epoch}};
  if (result.expert_load)
    line.update({{"expert_load_max", result.expert_load->busiest}, {"experts_idle", result.expert_load->idle}});
  if (result.balancing_loss) line["balancing_loss"] = *result.balancing_loss;
  line.update(more_fields);
  if (result.outcome != kApplied) line["skipped"] = result.outcome == kNoTargets ? "no_targets" : "not_finite";
  record(json_line(line));
}

void RunFolder::record_evaluation(int64_t step, const std::string& set, const JsonValue& fields) {
  JsonValue line = {{"event", "eval"}, {"step", step}};
  line.update(fields);
  if (!set.empty()) line["set"] = set;
  record(json_line(line));
}

void RunFolder::record(const std::string& line) {
  try {
    metrics_->write(line);
    metrics_bytes_ += std::ssize(line);
    metrics_fail_ = false;
  } catch (const Error& error) {
    std::error_code ignored;
    fs::resize_file(metrics_->path(), metrics_bytes_, ignored);  // so that later lines follow a whole one
    if (!std::exchange(metrics_fail_, true))
      log::warning("{}; training goes on, with a gap in the metrics", error.what());
  }
  if (tensorboard_) try_tensorboard([&] { tensorboard_->add(line); });
}

void RunFolder::write_report() const {
  try {
    report::write_report(report::read_runs({&job_.output, 1}), job_.output / "report.html");
  } catch (const Error& error) {
    log::warning("report.html was not written: {}", error.what());  // the run's own ending matters more
  }
}

std::string RunFolder::store_location(const Job& job) {
  return job.checkpoint.folder.empty() ? default_store(job.output).string() : job.checkpoint.folder;
}

CheckpointStore RunFolder::store_of(const Job& job) {
  const fs::path fallback = job.output / CheckpointStore::kFallbackName;
  const bool has_one = !job.checkpoint.folder.empty() && !is_same_place(job.checkpoint.folder, fallback);
  return CheckpointStore(store_location(job), has_one ? fallback.string() : "");
}

fs::path RunFolder::log_path(const fs::path& output, int rank) {
  return output / "logs" / fmt::format("rank-{}.log", rank);
}

}  // namespace trireme
