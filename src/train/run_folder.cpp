#include "train/run_folder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/wording.h"
#include "job/job_file.h"

namespace trireme {
namespace {

// All that a run writes. Anything else in the folder is the user's.
constexpr std::array kOwnNames = {"model", "model.draft", "metrics.jsonl", "logs", "job.yaml", "status.json"};

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_run_folder(const fs::path& output) {
  try {
    return Json::read(output / "status.json", "unused")["format"].string_or("") == "trireme-run";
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
  std::vector<fs::path> inputs = {job.model.source, job.model.tokenizer};
  inputs.insert(inputs.end(), job.data.train.begin(), job.data.train.end());
  inputs.insert(inputs.end(), job.data.eval.begin(), job.data.eval.end());
  for (const fs::path& input : inputs) {
    if (input.is_absolute() &&
        std::ranges::any_of(kOwnNames, [&](const char* name) { return lies_in(input, job.output / name); })) {
      throw InputError(
          job.place_of("output"),
          fmt::format("overwriting {} would remove {}, which this job reads", job.output.string(), input.string()),
          "choose another output folder");
    }
  }
}

File take_lock(const Job& job) {
  make_folder(job.output);
  if (::access(job.output.c_str(), W_OK) != 0) {
    throw InputError(job.place_of("output"), "cannot write to " + job.output.string(), "choose another folder");
  }
  File lock(job.output / ".lock", File::Mode::kAppend);
  if (!lock.try_lock()) {
    throw InputError(job.place_of("output"), job.output.string() + " is in use by a run that is still going",
                     "wait for it, or choose another folder");
  }
  return lock;
}

// Returns the empty metrics file.
File start_afresh(const Job& job, bool overwrite) {
  RunFolder::check(job, overwrite);
  for (const char* name : kOwnNames) {
    if (std::string_view(name) != "status.json") fs::remove_all(job.output / name);
  }
  RunFolder::write_status(job.output, {});
  make_folder(job.output / "logs");
  write_file_atomically(job.output / "job.yaml", write_job(job));
  return {job.output / "metrics.jsonl", File::Mode::kReplace};
}

template <class T, class Write>
std::string or_null(const std::optional<T>& value, Write write) {
  return value ? write(*value) : "null";
}

}  // namespace

std::string RunStatus::json() const {
  const auto text = [](const std::string& value) { return value.empty() ? "null" : json_string(value); };
  const auto whole = [](auto value) { return std::to_string(static_cast<int>(value)); };
  return fmt::format(
      R"({{"format":"trireme-run","format_version":{},"exit_status":{},"last_update":{},"updates":{},"cause":{},"fix":{},)"
      R"("rank":{},"loss":{},"eval_loss":{},"skipped_not_finite":{},"skipped_no_targets":{},"startup_seconds":{:.3f},)"
      R"("ranks":[{}]}})",
      RunFolder::kFormatVersion, or_null(exit_status, whole), last_update, updates, text(cause), text(remedy),
      or_null(rank, whole), or_null(loss, json_number), or_null(eval_loss, json_number), skipped_not_finite,
      skipped_no_targets, startup_seconds, fmt::join(rank_memory, ","));
}

RunFolder::RunFolder(const Job& resolved, bool overwrite)
    : lock_(take_lock(resolved)), metrics_(start_afresh(resolved, overwrite)) {}

void RunFolder::check(const Job& job, bool overwrite) {
  std::vector<std::string> present;
  std::ranges::copy_if(kOwnNames, std::back_inserter(present),
                       [&](const char* name) { return is_present(job.output / name); });
  if (present.empty()) return;
  if (!is_run_folder(job.output)) {
    throw InputError(job.place_of("output"),
                     fmt::format("{} holds {}, which no Trireme run wrote", job.output.string(), list_of(present)),
                     "choose another output folder");
  }
  if (holds_results(job.output) && !overwrite) {
    throw InputError(job.place_of("output"), job.output.string() + " holds the results of an earlier run",
                     "choose another folder with output=..., or replace them with --overwrite");
  }
  refuse_to_remove_inputs(job);
}

void RunFolder::record_update(int64_t step, const UpdateResult& result, double learning_rate, int64_t tokens,
                              double epoch, double seconds) {
  using enum UpdateResult::Outcome;
  const char* skipped = result.outcome == kApplied ? ""
                                                   : (result.outcome == kNoTargets ? R"(,"skipped":"no_targets")"
                                                                                   : R"(,"skipped":"not_finite")");
  metrics_.write(fmt::format(
      R"({{"event":"step","step":{},"loss":{},"grad_norm":{},"lr":{},"tokens":{},"targets":{},"seconds":{},"epoch":{}{}}})"
      "\n",
      step, json_number(result.score.loss()), json_number(result.gradient_norm), json_number(learning_rate), tokens,
      result.score.targets, json_number(seconds), json_number(epoch), skipped));
}

void RunFolder::record_evaluation(int64_t step, const Score& score) {
  metrics_.write(fmt::format("{{\"event\":\"eval\",\"step\":{},{}}}\n", step, score_fields(score)));
}

void RunFolder::write_status(const fs::path& output, const RunStatus& status) {
  write_file_atomically(output / "status.json", status.json() + "\n");
}

fs::path RunFolder::log_path(const fs::path& output, int rank) {
  return output / "logs" / fmt::format("rank-{}.log", rank);
}

std::string score_fields(const Score& score) {
  return fmt::format(R"("loss":{},"perplexity":{},"accuracy":{},"targets":{})", json_number(score.loss()),
                     json_number(score.perplexity()), json_number(score.accuracy()), score.targets);
}

}  // namespace trireme
