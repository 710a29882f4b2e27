#pragma once

#include <optional>
#include <string>

#include "export/export.h"
#include "optim/schedule.h"
#include "train/earlier_run.h"
#include "train/evaluator.h"
#include "train/rollouts.h"
#include "train/run_inputs.h"

namespace trireme {

// All that is read, checked and decided before a run changes anything. All ranks make it, or throw a SharedError.
class RunSetup {
 public:
  RunSetup(const Job& asked, bool overwrite, const Ranks& ranks, const OnDownload& on_download);
  RunSetup(const RunSetup&) = delete;
  RunSetup& operator=(const RunSetup&) = delete;

  // Those of the checkpoint that it will try first.
  int64_t saved_updates() const;
  // On rank 0; null elsewhere.
  RunFolder* folder() { return folder_ ? &*folder_ : nullptr; }

  Job job;  // as asked, with the choices of an earlier run; `resolution` has it with no `auto` left
  CheckpointStore store;
  std::optional<EarlierRun> earlier;
  std::optional<RankDevice> on;
  std::optional<RunInputs> run_inputs;
  Schedule schedule;
  Resolution resolution;
  JobRecord record;
  SharedWeights start;
  std::optional<ModelFiles> model_files;
  std::optional<Evaluator> evaluator;
  std::optional<Rollouts> rollouts;  // under GRPO
  std::string finished_status;       // the earlier run's status.json, if that has left nothing to do

 private:
  void read_and_check(const Job& asked, bool overwrite, const OnDownload& on_download);
  void fix_choices();
  void open_starting_weights();
  void prepare_export();
  std::optional<std::string> check_what_is_left() const;

  const Ranks& ranks_;
  std::optional<RunFolder> folder_;
};

}  // namespace trireme
