#include "diagnose/explain/run_record.h"

#include <fmt/format.h>

#include <chrono>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/wording.h"
#include "diagnose/explain/causes.h"
#include "diagnose/explain/log_files.h"

namespace trireme::diagnose {
namespace {

constexpr size_t kLastLines = 3;
constexpr size_t kLongestRecord = 1000;

std::optional<Json> read_status(const fs::path& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return std::nullopt;
  try {
    Json status = Json::read(file, "it was damaged after the run; the logs beside it are read instead");
    const bool is_ours =
        status.is_object() && status["format"].is_string() && status["format"].string() == "trireme-run";
    return is_ours ? std::optional(std::move(status)) : std::nullopt;
  } catch (const InputError& error) {
    log::warning("{}; {}", error.what(), error.remedy());
    return std::nullopt;
  }
}

void add_last_lines(const fs::path& log, std::vector<LogLine>& evidence) {
  std::error_code ignored;
  if (!fs::is_regular_file(log, ignored)) return;
  std::vector<LogLine> ring(kLastLines, {log.string()});
  size_t count = 0;
  for (LineReader reader(open_log({log})); reader.next(); ++count) {
    ring[count % kLastLines].number = reader.number();
    ring[count % kLastLines].text = reader.line().substr(0, kLongestRecord);
  }
  for (size_t i = count - std::min(count, kLastLines); i < count; ++i) evidence.push_back(ring[i % kLastLines]);
}

// status.json is not rewritten at every update, but a rank's log is.
std::string last_written(const fs::path& log) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(log, error);
  if (error) return "";
  const std::chrono::duration<double> age = fs::file_time_type::clock::now() - time;
  return fmt::format("; its log was last written {} ago", format_seconds(std::max(age.count(), 0.0)));
}

}  // namespace

std::optional<RunRecord> read_run_record(const fs::path& path) {
  const fs::path file = path.filename() == "status.json" ? path : path / "status.json";
  const std::optional<Json> status = read_status(file);
  if (!status) return std::nullopt;

  RunRecord record{file.has_parent_path() ? file.parent_path() : ".", static_cast<bool>((*status)["exit_status"])};
  Explanation& explanation = record.explanation;
  if ((*status)["rank"]) explanation.ranks = {static_cast<int>((*status)["rank"].integer())};
  const fs::path log = record.folder / "logs" / fmt::format("rank-{}.log", explanation.rank().value_or(0));
  const int64_t updates = (*status)["last_update"].integer_or(0);

  if (!record.has_ended) {
    explanation.cause = kUnknown;
    explanation.summary =
        "the run has left no verdict: it is still going, or all its processes were killed at once" + last_written(log);
    explanation.fix =
        "if it is gone, give `explain` the launcher's output too, such as slurm-N.out, or the `dmesg -T` of its hosts";
  } else if ((*status)["exit_status"].integer() == 0) {
    explanation.cause = kNoFailure;
    explanation.summary = "the run finished, after " + count_of(updates, "update");
    return record;
  } else {
    const std::string id = (*status)["cause_id"].string_or("");
    explanation.cause = id == "rank-frozen" ? "slow-rank-timeout" : (cause_named(id).id == id ? id : "");
    explanation.summary = (*status)["cause"].string_or("the run failed, and gave no reason");
    explanation.fix = (*status)["fix"].string_or("");
    explanation.evidence.push_back({file.string(), 1, explanation.summary.substr(0, explanation.summary.find('\n'))});
  }
  add_last_lines(log, explanation.evidence);
  return record;
}

}  // namespace trireme::diagnose
