#include "train/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/json.h"
#include "base/log.h"
#include "base/wording.h"
#include "job/job_file.h"
#include "report/report.h"
#include "train/run_status.h"

namespace trireme {
namespace {

// All that a run writes. Anything else in the folder is the user's.
constexpr std::array kOwnNames = {"model",        "model.draft", "model.earlier", "metrics.jsonl",
                                  "events.jsonl", "logs",        "job.yaml",      JobRecord::kName,
                                  "status.json",  "tensorboard", "report.html",   "profile"};

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// Missing if it cannot be read: scripts remove it, and a crash may cut it short.
Json read_status(const fs::path& output) {
  try {
    Json status = Json::read(output / "status.json", "unused");
    if (status.is_object()) return status;
  } catch (const InputError&) {
  }
  return Json::parse("null", "status.json", "unused");
}

bool is_run_folder(const fs::path& output) {
  try {
    if (read_status(output)["format"].string_or("") == "trireme-run") return true;
    return JobRecord::parse(read_file(output / JobRecord::kName), "").settings.contains("train.batch");
  } catch (const InputError&) {
    return false;
  }
}

// adapter/ is a run's own only if that run kept one. Else the user may have exported to it.
bool keeps_adapter(const fs::path& output) {
  try {
    return JobRecord::parse(read_file(output / JobRecord::kName), "").settings["export.lora"] == "both";
  } catch (const InputError&) {
    return false;
  }
}

bool holds_results(const fs::path& output) {
  std::error_code no_metrics;
  return is_present(RunFolder::model_path(output)) ||
         (fs::file_size(output / "metrics.jsonl", no_metrics) > 0 && !no_metrics);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code ignored;
  const fs::path relative =
      fs::weakly_canonical(path, ignored).lexically_relative(fs::weakly_canonical(folder, ignored));
  return !relative.empty() && *relative.begin() != "..";
}

void refuse_to_remove_inputs(const Job& job) {
  std::vector<fs::path> inputs = {job.model.source, job.model.tokenizer, job.train.from};
  inputs.insert(inputs.end(), job.data.train.begin(), job.data.train.end());
  inputs.insert(inputs.end(), job.data.eval.begin(), job.data.eval.end());
  for (const fs::path& input : inputs) {
    const auto holds_it = [&](const char* name) { return lies_in(input, job.output / name); };
    const bool is_own_checkpoint =
        !job.train.from.empty() && input == job.train.from &&
        (lies_in(input, RunFolder::shelf_location(job)) || (lies_in(input, job.output) && lies_in(job.output, input)));
    const bool is_own_result =
        std::ranges::any_of(kOwnNames, holds_it) || (holds_it("adapter") && keeps_adapter(job.output));
    if (is_own_checkpoint || (input.is_absolute() && is_own_result)) {
      throw InputError(
          job.place_of("output"),
          fmt::format("a run in {} could remove {}, which this job reads", job.output.string(), input.string()),
          "choose another output folder");
    }
  }
}

void refuse_foreign_files(const Job& job) {
  std::vector<std::string> present;
  std::ranges::copy_if(kOwnNames, std::back_inserter(present),
                       [&](const char* name) { return is_present(job.output / name); });
  if (present.empty() || is_run_folder(job.output)) return;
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
  refuse_foreign_files(job);
  take_leases(/*creating=*/false);
  refuse_to_remove_inputs(job);
  had_status_ = is_present(job.output / "status.json");
  if (overwrite || !holds_results(job.output)) return;
  const fs::path record = job.output / JobRecord::kName;
  if (!is_present(record)) {
    throw InputError(job.place_of("output"),
                     job.output.string() + " holds the results of an earlier run, which cannot be resumed",
                     "choose another folder with output=..., or replace them with --overwrite");
  }
  earlier_record_ = JobRecord::parse(read_file(record), record.string());
}

void RunFolder::take_leases(bool creating) {
  for (const auto& [key, location] :
       {std::pair{"output", job_.output.string()}, {"checkpoint.folder", job_.checkpoint.folder}}) {
    if (location.empty() || is_s3_url(location)) continue;
    if (creating) make_folder(location);
    if (!fs::is_directory(location)) continue;
    const Ending taken_over{ExitStatus::kFault, "", location + " was taken over by another run, or removed",
                            "let only one run use a folder", 0};
    const auto on_loss = [this, taken_over] {
      watchdog_.publish({}, "");
      watchdog_.fail(taken_over);
    };
    const fs::path folder = fs::canonical(location);
    leases_.try_emplace(folder, folder, job_.place_of(key), on_loss, Lease::Terms());
  }
}

std::optional<std::string> RunFolder::finished_status(std::optional<int64_t> updates) const {
  if (!earlier_record_ || !is_present(model_path(job_.output))) return std::nullopt;
  const Json status = read_status(job_.output);
  if (status["exit_status"].integer_or(-1) != 0) return std::nullopt;
  // A benchmark that stops early also ends with 0, and leaves the model of a shorter run in place.
  if (updates && (status["updates"].integer_or(-1) != updates || status["last_update"].integer_or(-1) != updates))
    return std::nullopt;
  return read_file(job_.output / "status.json");
}

bool RunFolder::tells_of_success() const { return read_status(job_.output)["exit_status"].integer_or(-1) == 0; }

void RunFolder::require_room_for_both(int64_t model_bytes) const {
  if (is_present(adapter_path(job_.output)) && !keeps_adapter(job_.output)) {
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

void RunFolder::claim(Shelf& shelf) {
  take_leases(/*creating=*/true);
  if (!had_status_ && is_present(job_.output / "status.json")) {
    throw InputError(job_.place_of("output"),
                     "another run has used " + job_.output.string() + " while this one was starting",
                     "run the command again, or choose another folder");
  }
  if (overwrite_) {
    for (const Shelf::Entry& entry : shelf.list()) shelf.remove(entry.update);
  }
  if (overwrite_ && keeps_adapter(job_.output)) fs::remove_all(adapter_path(job_.output));
  for (const char* name : kOwnNames) {
    if (overwrite_ && std::string_view(name) != "status.json") fs::remove_all(job_.output / name);
  }
  reserve_room_for_status(job_.output);
}

void RunFolder::start_from(const RunState& state, const Job& resolved, const JobRecord& record) {
  write_file_atomically(job_.output / "job.yaml", write_job(resolved));
  write_file_atomically(job_.output / JobRecord::kName, record.json());
  metrics_.emplace(job_.output / "metrics.jsonl", File::Mode::kAppend);
  fs::resize_file(metrics_->path(), bytes_of_metrics_until(metrics_->path(), state));
  tensorboard_.emplace(job_.output / "tensorboard", state.update, state.evaluation_pending);
}

void RunFolder::secure() {
  for (const auto& [folder, lease] : leases_) {
    if (!lease.is_held())
      throw RunError(folder.string(), "another run has taken it over", "let only one run use a folder");
  }
  metrics_->sync();
}

void RunFolder::record_update(int64_t step, const UpdateResult& result, double learning_rate, int64_t tokens,
                              double epoch, double seconds, const std::string& more_fields) {
  using enum UpdateResult::Outcome;
  const char* skipped = result.outcome == kApplied ? ""
                                                   : (result.outcome == kNoTargets ? R"(,"skipped":"no_targets")"
                                                                                   : R"(,"skipped":"not_finite")");
  record(fmt::format(
      R"({{"event":"step","step":{},"loss":{},"grad_norm":{},"lr":{},"tokens":{},"targets":{},"seconds":{},"epoch":{}{}{}}})"
      "\n",
      step, json_number(result.score.loss()), json_number(result.gradient_norm), json_number(learning_rate), tokens,
      result.score.targets, json_number(seconds), json_number(epoch), more_fields, skipped));
}

void RunFolder::record_evaluation(int64_t step, const std::string& set, const Score& score) {
  record(fmt::format("{{\"event\":\"eval\",\"step\":{},{}{}}}\n", step, score_fields(score),
                     set.empty() ? "" : ",\"set\":" + json_string(set)));
}

void RunFolder::record(const std::string& line) {
  metrics_->write(line);
  tensorboard_->add(line);
}

void RunFolder::write_report() const {
  try {
    report::write_report({&job_.output, 1}, job_.output / "report.html");
  } catch (const Error& error) {
    log::warning("report.html was not written: {}", error.what());  // the run's own ending matters more
  }
}

std::string RunFolder::shelf_location(const Job& job) {
  return job.checkpoint.folder.empty() ? (job.output / "checkpoints").string() : job.checkpoint.folder;
}

fs::path RunFolder::log_path(const fs::path& output, int rank) {
  return output / "logs" / fmt::format("rank-{}.log", rank);
}

std::string score_fields(const Score& score) {
  return fmt::format(R"("loss":{},"perplexity":{},"accuracy":{},"targets":{})", json_number(score.loss()),
                     json_number(score.perplexity()), json_number(score.accuracy()), score.targets);
}

}  // namespace trireme
