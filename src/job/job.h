#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "data/order.h"
#include "data/row.h"
#include "job/duration.h"
#include "optim/adamw.h"
#include "optim/schedule.h"
#include "parallel/layout.h"

namespace trireme {

// Empty for `auto`.
template <class T>
using Auto = std::optional<T>;

enum class DeviceKind { kCpu, kCuda };
enum class OptimizerName { kAdamW };

// A job file's values, with their defaults. schema.cpp ties each to its key; docs/job-file.md explains them.
// Paths are absolute.
struct Job {
  struct {
    std::string source;  // a folder or a Hub name
    bool pretrained = true;
    std::string tokenizer;  // empty for the model's own
  } model;

  struct {
    std::vector<fs::path> train;
    std::vector<fs::path> eval;
    Columns columns;
    Auto<int64_t> max_length;
    bool shuffle = true;
    bool drop_last = false;
  } data;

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
  } train;

  struct {
    OptimizerName name = OptimizerName::kAdamW;
    double lr = 2e-5;
    AdamWSettings adamw;  // with train.clip_norm
    DType state_dtype = DType::kF32;
  } optimizer;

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
