#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "train/checkpoint/saved_weights.h"
#include "train/checkpoint/saver.h"
#include "train/engine.h"
#include "train/run_folder.h"

namespace trireme {

// What an earlier run has left in the output folder and in the checkpoint store, as all ranks see it. All make the same
// calls.
class EarlierRun {
 public:
  // Opens the newest checkpoint that looks whole, and names those that it skips. `folder` is rank 0's.
  EarlierRun(const Ranks& ranks, const RunFolder* folder, CheckpointStore& store, bool overwrite);

  // That of the checkpoint, or else that of the folder; null if there was no earlier run.
  const JobRecord* record() const { return records_.empty() ? nullptr : &records_.front().second; }
  const Checkpoint* checkpoint() const { return checkpoint_.get(); }

  // See require_same_job.
  void require_same(const Job& job, const std::map<std::string, std::string>& fingerprints) const;

  // Loads the newest checkpoint that proves whole as it is read; if there is none, `start`. See load_verified for
  // `hasher`, and for what `base_hashes` receives.
  StoredCheckpoints restore(Engine& engine, const SharedWeights& start, BaseHasher* hasher, TensorHashes& base_hashes);

 private:
  void open_next();
  void skip(const Ending& failure);

  const Ranks& ranks_;
  const CheckpointStore& store_;
  std::vector<CheckpointStore::Entry> candidates_;  // the last is the one that is open
  std::set<int64_t> unusable_;
  std::set<int64_t> incomplete_;
  std::shared_ptr<const Checkpoint> checkpoint_;
  std::vector<std::pair<std::string, JobRecord>> records_;  // with where they are
};

}  // namespace trireme
