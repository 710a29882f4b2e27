#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "data/order.h"
#include "job/auto.h"
#include "job/data_section.h"
#include "job/duration.h"
#include "job/model_section.h"
#include "job/objective_section.h"
#include "job/optimizer_section.h"
#include "job/schedule_section.h"
#include "parallel/layout.h"

namespace trireme {

enum class DeviceKind { kCpu, kCuda };
enum class EvalMetric { kLoss, kScore, kAccuracy, kF1 };

// A job file's values, with their defaults. job_keys() ties each to its key; docs/job-file.md explains them.
// Paths are absolute.
struct Job {
  ModelSection model;
  DataSection data;
  ObjectiveSection objective;

  struct {
    Duration duration{1, Duration::Unit::kEpochs};
    BatchSize batch;
    int64_t epoch_updates = 0;  // 0 for no limit
    BatchSize epoch_multiple{1};
    int64_t loss_group = 0;  // 0 for the whole batch
    Auto<int64_t> microbatch_tokens;
    Auto<DType> precision;
    DType master_dtype = DType::kF32;
    DType gradient_dtype = DType::kF32;
    Auto<bool> deterministic;
    int64_t seed = 17;
    Auto<DeviceKind> device;
    Auto<double> stall_timeout;  // seconds; 0 for no limit
    std::string from;            // a checkpoint, or empty
  } train;

  OptimizerSection optimizer;
  ScheduleSection schedule;

  struct {
    int64_t tensor = 1;
    int64_t pipeline = 1;
    int64_t interleave = 1;
    int64_t expert = 1;
    Auto<int64_t> zero;
    Auto<int64_t> shard_group;  // 0 for all
    Offload offload = Offload::kNone;
    Auto<Recompute> recompute;
  } parallel;

  struct {
    Duration every{1, Duration::Unit::kEpochs};  // of 0 for the end only
    bool first = false;
    BatchSize batch{1};  // what the next two count in
    bool drop_last = false;
    int64_t max_batches = 0;  // 0 for all
    ScorerSpec score;
    Auto<int64_t> max_tokens;
    Auto<EvalMetric> metric;  // by which checkpoint.keep_best and `patience` go
    int64_t patience = 0;     // 0 for no limit

    // How many of a set's samples are scored.
    int64_t samples_of(int64_t all) const {
      const int64_t kept = drop_last ? all / batch.count * batch.count : all;
      return max_batches > 0 ? std::min(kept, max_batches * batch.count) : kept;
    }
  } eval;

  struct {
    int64_t speed_window = 0;  // updates; 0 for no speeds
    bool memory = false;
    bool time_left = false;
    Duration print_every;  // of 0 for never
  } metrics;

  struct {
    Duration every{30, Duration::Unit::kMinutes};  // of 0 to save only when asked to stop
    int64_t keep = 2;                              // 0 for all
    std::optional<std::string> keep_best;          // the evaluation set that decides; empty for all together
    Auto<bool> background;
    std::string folder;  // empty for OUTPUT/checkpoints
  } checkpoint;

  Auto<DType> export_dtype;
  bool export_best = true;  // export.weights; it matters only with checkpoint.keep_best
  fs::path output;

  // Where the job and each key that was set came from.
  std::string file;
  std::map<std::string, std::string, std::less<>> origins;

  // For errors: "job.yaml:12: train.batch".
  std::string place_of(std::string_view key) const {
    const auto origin = origins.find(key);
    return (origin == origins.end() ? file : origin->second) + ": " + std::string(key);
  }

  // GRPO has no loss to evaluate, so its reward stands in.
  const ScorerSpec& eval_scorer() const { return eval.score ? eval.score : objective.reward; }
  int64_t eval_tokens() const { return eval.max_tokens.value_or(objective.max_tokens); }
  EvalMetric eval_metric() const {
    return eval.metric.value_or(eval_scorer() ? EvalMetric::kScore : EvalMetric::kLoss);
  }

  OrderSettings order() const {
    return {train.batch,         data.shuffle,
            data.drop_last,      static_cast<uint64_t>(train.seed),
            train.epoch_updates, train.epoch_multiple.count};
  }
};

}  // namespace trireme
