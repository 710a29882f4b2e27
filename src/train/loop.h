#pragma once

#include <chrono>

#include "optim/schedule.h"
#include "supervise/stop_flags.h"
#include "train/checkpointing.h"
#include "train/engine.h"
#include "train/evaluator.h"
#include "train/observer.h"
#include "train/rollouts.h"
#include "train/run_folder.h"
#include "train/run_inputs.h"
#include "train/update_recorder.h"

namespace trireme {

// The updates, evaluations and saves of one run, in their order.
class TrainingLoop {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Parts {
    const Job& job;
    const Schedule& schedule;
    const RunInputs& run_inputs;
    const Ranks& ranks;
    Engine& engine;
    Checkpointing& checkpoints;
    RunFolder* folder;  // on rank 0
    const Observer& observer;
    RunStatus& status;
    std::optional<Time> time_limit;  // on rank 0
    Evaluator& evaluator;
    Rollouts* rollouts;  // under GRPO
  };

  TrainingLoop(const Parts& parts, const RunState& state);

  // Goes on to the last update; or, asked to stop, saves and returns that ending.
  std::optional<Ending> run();
  // After `run`: why the last weights are of no use, if they are not finite or have diverged.
  const std::optional<Ending>& divergence() const { return divergence_; }
  // The update of the best checkpoint, if that is better than the last weights.
  std::optional<int64_t> earlier_best() const;
  const RunState& state() const { return state_; }
  // Throws if the last save failed. For after the export, so that nothing is lost.
  void check_last_save() const;
  // This rank's, in all updates so far.
  const Stragglers::Work& work() const { return work_; }

 private:
  void take_next_turn();
  bool is_out_of_patience() const;
  [[noreturn]] void save_and_fail(Ending ending);
  void update();
  void judge(const Evaluated& deciding);
  void count_outcome(const UpdateResult& result);
  void evaluate();
  void judge_last_weights();
  double rescore_first_batch();
  void vote(const Stragglers::Work& work = {});
  bool time_is_short() const;
  Ending save_and_stop();
  RunState state_to_save() const;
  void publish_status();

  Parts parts_;
  RunState state_;
  BatchOrder order_;
  StopVote stop_vote_;
  UpdateRecorder recorder_;
  bool save_is_due_ = false;
  std::optional<double> best_loss_;  // if the evaluation just made is the best so far
  std::optional<Ending> stop_;
  std::optional<Ending> divergence_;
  std::optional<Ending> failed_last_save_;
  Time last_evaluation_ = std::chrono::steady_clock::now();
  Stragglers::Work work_;
  double slowest_update_ = 0;
};

}  // namespace trireme
