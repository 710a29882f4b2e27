#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <set>
#include <vector>

#include "export/export.h"
#include "step/step.h"
#include "supervise/ranks.h"
#include "train/checkpoint/checkpoint_store.h"
#include "train/checkpoint/writing.h"

namespace trireme {

// What is in a run's checkpoint store as it starts.
struct StoredCheckpoints {
  std::optional<Manifest> newest;  // the one that the run resumes from
  std::vector<int64_t> whole;      // that one and the older ones, oldest first
  std::set<int64_t> unusable;      // damaged, and left for the user to look at until the run has passed them
  std::set<int64_t> incomplete;
};

// Saves a run's checkpoints. Each rank writes its own file; when all of them are durable, rank 0 writes the manifest,
// which makes them a checkpoint, and only then removes older ones. A save that fails costs nothing but itself.
// All ranks make the same calls, and learn the same outcomes.
class Saver {
 public:
  struct Outcome {
    int64_t update = 0;
    double seconds = 0;
    double paused_seconds = 0;
    std::optional<Ending> failure;
  };

  struct Parts {
    const Job& job;  // resolved
    const Ranks& ranks;
    const Step& step;
    CheckpointStore& store;
    JobRecord record;
    std::vector<ModelFiles::Entry> source_files;
    // On rank 0, perhaps on another thread, just before a checkpoint is made or discarded. It throws if the folder is
    // no longer this run's.
    std::function<void(bool of_fallback)> check_ownership;
  };

  Saver(Parts parts, StoredCheckpoints stored);

  // Throws a SharedError unless every rank sees what rank 0 writes in that folder of the store.
  void check_store(bool of_fallback = false);

  // No save may be under way. In the background, this returns once the state is copied; else `advance` does the work.
  void begin(const RunState& state, bool in_background, bool to_fallback);
  bool is_under_way() const { return work_.valid(); }
  // Whether `advance` would not have to wait for this rank's disk.
  bool can_advance() const;
  // Takes the save a stage further, and returns its outcome after the last.
  std::optional<Outcome> advance();

  std::optional<int64_t> newest() const;
  const std::optional<RunState::Best>& best() const { return best_; }
  // What the last save took, also in an earlier run; and a cautious guess, for before the first.
  const std::optional<double>& measured_seconds() const { return seconds_; }
  double guessed_seconds() const;

 private:
  using Time = std::chrono::steady_clock::time_point;

  std::vector<KeptPiece> copy_to_host(std::vector<KeptPiece> pieces);
  Manifest write(std::span<const KeptPiece> pieces, const Download& download) const;
  Manifest merged(const std::vector<std::string>& fragments) const;
  void check_parts_are_there(const Manifest& manifest) const;
  void commit(Manifest manifest);
  void prune();
  void discard();
  std::vector<int64_t> kept_after_this_save() const;
  void start(std::function<Manifest()> work);
  Outcome conclude(std::optional<Ending> failure);

  Parts parts_;
  StoredCheckpoints stored_;  // `newest` is kept up on rank 0 only
  std::optional<RunState::Best> best_;
  std::optional<double> seconds_;
  std::vector<std::string> source_names_;
  std::set<int64_t> to_remove_;  // on rank 0: what is not kept, and goes once a later update is saved
  std::set<const Storage*> checked_;
  std::unique_ptr<std::byte[]> copy_;

  // Of the save that is under way.
  RunState state_;
  bool in_background_ = false;
  bool is_committing_ = false;
  std::optional<Ending> failure_;
  Time began_;
  double paused_seconds_ = 0;
  std::atomic<double> worked_seconds_ = 0;
  std::future<Manifest> work_;  // last, since its thread uses the rest
};

}  // namespace trireme
