#include "train/earlier_run.h"

#include <sstream>

#include "base/log.h"
#include "train/job_identity.h"
#include "train/verified_load.h"

namespace trireme {

EarlierRun::EarlierRun(const Ranks& ranks, const RunFolder* folder, CheckpointStore& store, bool overwrite)
    : ranks_(ranks), store_(store) {
  if (overwrite) return;
  std::istringstream entries(ranks.from_leader([&] {
    std::string text;
    for (const CheckpointStore::Entry& entry : store.list())
      text += fmt::format("{} {} {:d} ", entry.update, entry.manifest_bytes.value_or(-1), entry.is_in_fallback);
    return text;
  }));
  for (int64_t update = 0, bytes = 0, in_fallback = 0; entries >> update >> bytes >> in_fallback;) {
    store.place(update, in_fallback != 0);
    if (bytes >= 0) {
      candidates_.push_back({update, bytes});
    } else {
      log::warning("skipping {}, which is incomplete: it has no manifest, so its save or its removal was cut short",
                   store.location(update));
      incomplete_.insert(update);
    }
  }
  open_next();
  if (checkpoint_) records_.emplace_back(checkpoint_->location(), checkpoint_->manifest().job);

  const std::string record =
      ranks.from_leader([&] { return folder->earlier_record() ? folder->earlier_record()->json() : ""; });
  if (!record.empty()) records_.emplace_back("", JobRecord::parse(record, JobRecord::kName));
}

// Rank 0 checks the files' sizes for all. Their contents are checked as they are read.
void EarlierRun::open_next() {
  for (checkpoint_ = nullptr; !candidates_.empty(); candidates_.pop_back()) {
    const CheckpointStore::Entry& entry = candidates_.back();
    const std::optional<Ending> failure = ranks_.first_failure([&] {
      checkpoint_ = std::make_shared<Checkpoint>(store_.location(entry.update), *entry.manifest_bytes);
      if (checkpoint_->manifest().state.update != entry.update)
        throw Damage(checkpoint_->location(), "its manifest is that of another update");
      if (ranks_.leads()) checkpoint_->check_files();
    });
    if (!failure) return;
    skip(*failure);
  }
}

// Only damage is a reason to go back. A disk that does not answer may hold a good checkpoint.
void EarlierRun::skip(const Ending& failure) {
  const int64_t update = candidates_.back().update;
  if (failure.cause_id != cause::kDamage || failure.cause.find(CheckpointStore::name_of(update)) == std::string::npos)
    throw SharedError(failure);
  log::warning("skipping {}, which is damaged: {}", store_.location(update), failure.cause);
  unusable_.insert(update);
  checkpoint_ = nullptr;
}

void EarlierRun::require_same(const Job& job, const std::map<std::string, std::string>& fingerprints) const {
  ranks_.together([&] {
    for (auto each = records_.rbegin(); each != records_.rend(); ++each)
      require_same_job(job, fingerprints, each->second, each->first.empty() ? job.output.string() : each->first);
  });
}

StoredCheckpoints EarlierRun::restore(Engine& engine, const SharedWeights& start, BaseHasher* hasher,
                                      TensorHashes& base_hashes) {
  const auto load = [&](const WeightSource& weights, const TensorHashes& expected) {
    if (hasher != nullptr) hasher->expect("the earlier run", expected);
    base_hashes = load_verified(engine, weights, hasher, ranks_);
  };
  while (checkpoint_) {
    try {
      load(*saved_tensors(checkpoint_, Kept::kWeights, start), checkpoint_->manifest().job.base_hashes);
      if (const int64_t steps = checkpoint_->manifest().state.steps_taken; steps > 0)
        engine.load_optimizer(*saved_tensors(checkpoint_, Kept::kMean), *saved_tensors(checkpoint_, Kept::kVariance),
                              steps);
      StoredCheckpoints state{
          .newest = std::exchange(checkpoint_, nullptr)->manifest(), .unusable = unusable_, .incomplete = incomplete_};
      for (const CheckpointStore::Entry& entry : candidates_) state.whole.push_back(entry.update);
      return state;
    } catch (const SharedError& error) {
      skip(error.ending);
      candidates_.pop_back();
      open_next();
    }
  }
  if (record() != nullptr || !unusable_.empty())
    log::warning("the earlier run left no whole checkpoint, so this one starts from the beginning");
  load(*start, {});
  return {.unusable = unusable_, .incomplete = incomplete_};
}

}  // namespace trireme
