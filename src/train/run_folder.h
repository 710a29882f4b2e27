#pragma once

#include <optional>
#include <string>

#include "job/job.h"
#include "step/step.h"

namespace trireme {

// How a run stands, for status.json.
struct RunStatus {
  std::optional<ExitStatus> exit_status;  // none while it runs
  int64_t last_update = 0;
  int64_t updates = 0;
  int64_t skipped_not_finite = 0;
  int64_t skipped_no_targets = 0;
  std::optional<double> loss;
  std::optional<double> eval_loss;
  std::string cause;  // empty unless it failed
  std::string remedy;
  std::optional<int> rank;
  double startup_seconds = 0;
  std::vector<std::string> rank_memory;  // a JSON object per rank

  std::string json() const;
};

// The output folder of a run, which only rank 0 holds.
class RunFolder {
 public:
  static constexpr int kFormatVersion = 1;

  // Refuses a folder with an earlier run's results unless `overwrite`, and always one that a live run holds or
  // whose files are not a run's. Then writes job.yaml.
  RunFolder(const Job& resolved, bool overwrite);

  // The same refusals, without touching anything; so that they come before the slow part of start-up.
  static void check(const Job& job, bool overwrite);

  void record_update(int64_t step, const UpdateResult& result, double learning_rate, int64_t tokens, double epoch,
                     double seconds);
  void record_evaluation(int64_t step, const Score& score);

  static void write_status(const fs::path& output, const RunStatus& status);
  static fs::path model_path(const fs::path& output) { return output / "model"; }
  static fs::path log_path(const fs::path& output, int rank);

 private:
  File lock_;
  File metrics_;
};

// `"loss":…,"perplexity":…,"accuracy":…,"targets":…`
std::string score_fields(const Score& score);

}  // namespace trireme
