#pragma once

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
#include "job/optimizer_section.h"
#include "optim/schedule.h"
#include "parallel/layout.h"

namespace trireme {

enum class DeviceKind { kCpu, kCuda };

// A job file's values, with their defaults. job_keys() ties each to its key; docs/job-file.md explains them.
// Paths are absolute.
struct Job {
  ModelSection model;
  DataSection data;

  struct {
    Duration duration{1, Duration::Unit::kEpochs};
    BatchSize batch;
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

  struct {
    ScheduleShape shape = ScheduleShape::kCosine;
    Duration warmup;
  } schedule;

  struct {
    int64_t tensor = 1;
    int64_t pipeline = 1;
    int64_t interleave = 1;
    Auto<int64_t> zero;
    Auto<int64_t> shard_group;  // 0 for all
    Offload offload = Offload::kNone;
    Auto<Recompute> recompute;
  } parallel;

  struct {
    Duration every{1, Duration::Unit::kEpochs};
    bool first = false;
  } eval;

  struct {
    Duration every{30, Duration::Unit::kMinutes};  // of 0 to save only when asked to stop
    int64_t keep = 2;                              // 0 for all
    std::optional<std::string> keep_best;          // the evaluation set that decides; empty for all together
    Auto<bool> background;
    std::string folder;  // empty for OUTPUT/checkpoints
  } checkpoint;

  Auto<DType> export_dtype;
  fs::path output;

  // Where the job and each key that was set came from.
  std::string file;
  std::map<std::string, std::string, std::less<>> origins;

  // For errors: "job.yaml:12: train.batch".
  std::string place_of(std::string_view key) const {
    const auto origin = origins.find(key);
    return (origin == origins.end() ? file : origin->second) + ": " + std::string(key);
  }

  OrderSettings order() const { return {train.batch, data.shuffle, data.drop_last, static_cast<uint64_t>(train.seed)}; }
};

}  // namespace trireme
