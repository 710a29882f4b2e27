#pragma once

#include <chrono>
#include <optional>

#include "supervise/run_status.h"
#include "train/checkpoint/saver.h"

namespace trireme {

// The training loop's side of checkpoints: starts and finishes saves, and tells the user how they went. A save that
// fails is reported, and training goes on. What checkpoint.folder keeps refusing goes to the store's fallback. All
// ranks make the same calls.
class Checkpointing {
 public:
  Checkpointing(const Job& job, const Ranks& ranks, Saver& saver, const CheckpointStore& store, RunStatus& status);

  // In the background, if the job says so. With `best_loss`, the checkpoint is kept as the best.
  void save(const RunState& state, std::optional<double> best_loss);
  // Returns once the state is durable, or with the reason why it is not.
  std::optional<Ending> save_and_wait(const RunState& state, std::optional<double> best_loss);

  // Whether a save to the fallback is due at once.
  bool owes_a_save() const { return owes_a_save_; }
  // Whether saves have failed for so long that the run should stop, and not go on with work that it cannot keep.
  bool has_timed_out() const { return has_timed_out_; }

  bool can_advance() const { return !saver_.is_under_way() || saver_.can_advance(); }
  void advance();
  void finish();

  // Whether this evaluation loss is lower than that of every checkpoint that was kept for being the best.
  bool beats_the_best(double loss);
  const std::optional<RunState::Best>& best() const { return saver_.best(); }
  double seconds_since_last_save() const;
  bool has_timed_a_save() const { return saver_.measured_seconds().has_value(); }
  // To finish the save that is under way, and make another.
  double seconds_to_save() const;

 private:
  void begin(RunState state, std::optional<double> best_loss, bool in_background, bool to_fallback);
  void report(const Saver::Outcome& outcome);
  void count_failures(const Saver::Outcome& outcome);
  void note_checkpoints();
  bool is_refused() const;

  const Job& job_;
  const Ranks& ranks_;
  Saver& saver_;
  const CheckpointStore& store_;
  RunStatus& status_;
  double guessed_seconds_ = saver_.guessed_seconds();
  std::optional<Ending> last_failure_;
  int64_t refusals_ = 0;  // in a row, by checkpoint.folder
  int64_t failures_ = 0;  // in a row, anywhere
  std::chrono::steady_clock::time_point first_failure_;
  bool owes_a_save_ = false;
  double timeout_seconds_ = 0;  // on rank 0
  bool has_timed_out_ = false;
  std::chrono::steady_clock::time_point last_save_ = std::chrono::steady_clock::now();
};

}  // namespace trireme
