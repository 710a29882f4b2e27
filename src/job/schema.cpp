#include "job/schema.h"

#include "job/keys.h"

namespace trireme {
namespace {

using namespace codec;
using enum Duration::Unit;

std::vector<Key> train_keys() {
  return {
      key("train.duration", FIELD(train.duration), duration({kUpdates, kEpochs, kTokens, kSamples}, false)),
      key("train.batch", FIELD(train.batch), batch_size()),
      key("train.microbatch_tokens", FIELD(train.microbatch_tokens), or_auto(integer(1, kMostTokens))),
      key("train.precision", FIELD(train.precision), or_auto(state_dtype())),
      key("train.master_dtype", FIELD(train.master_dtype), state_dtype()),
      key("train.gradient_dtype", FIELD(train.gradient_dtype), state_dtype()),
      key("train.deterministic", FIELD(train.deterministic), or_auto(boolean())),
      key("train.clip_norm", FIELD(optimizer.clip_norm), or_null(number(0, 1e30))),
      key("train.seed", FIELD(train.seed), integer(0, (int64_t{1} << 53) - 1)),
      key("train.device", FIELD(train.device),
          or_auto(choice<DeviceKind>({{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}))),
      not_yet("train.stall_timeout", "the watchdog"),
  };
}

std::vector<Key> run_keys() {
  constexpr int64_t kMostRanks = 1 << 20;
  return {
      key("schedule.name", FIELD(schedule.shape),
          choice<ScheduleShape>({{"constant", ScheduleShape::kConstant},
                                 {"linear", ScheduleShape::kLinear},
                                 {"cosine", ScheduleShape::kCosine},
                                 {"inv_sqrt", ScheduleShape::kInverseSqrt}})),
      key("schedule.warmup", FIELD(schedule.warmup),
          duration({kUpdates, kEpochs, kTokens, kSamples, kShareOfRun}, true)),

      key("parallel.tensor", FIELD(parallel.tensor), integer(1, kMostRanks)),
      key("parallel.pipeline", FIELD(parallel.pipeline), integer(1, kMostRanks)),
      key("parallel.interleave", FIELD(parallel.interleave), integer(1, kMostRanks)),
      key("parallel.zero", FIELD(parallel.zero), or_auto(integer(0, 3))),
      key("parallel.shard_group", FIELD(parallel.shard_group), or_auto(or_word("all", integer(1, kMostRanks)))),
      key("parallel.offload", FIELD(parallel.offload),
          choice<Offload>({{"none", Offload::kNone}, {"optimizer", Offload::kOptimizer}, {"all", Offload::kAll}})),
      key("parallel.recompute", FIELD(parallel.recompute),
          or_auto(choice<Recompute>(
              {{"none", Recompute::kNone}, {"selective", Recompute::kSelective}, {"full", Recompute::kFull}}))),

      key("eval.every", FIELD(eval.every),
          duration({kUpdates, kEpochs, kTokens, kSamples, kShareOfRun, kMinutes}, false)),
      key("eval.first", FIELD(eval.first), boolean()),

      not_yet("checkpoint.every", "checkpointing"),
      not_yet("checkpoint.keep", "checkpointing"),
      not_yet("checkpoint.background", "checkpointing"),
      not_yet("checkpoint.folder", "checkpointing"),

      key("export.dtype", FIELD(export_dtype),
          or_auto(choice<DType>({{"fp32", DType::kF32}, {"bf16", DType::kBF16}, {"fp16", DType::kF16}}))),
      key("output", FIELD(output), path()),
  };
}

std::vector<Key> make_keys() {
  std::vector<Key> all;
  for (const auto& section : {model_keys(), data_keys(), train_keys(), optimizer_keys(), run_keys()})
    all.insert(all.end(), section.begin(), section.end());
  return all;
}

}  // namespace

std::span<const Key> job_keys() {
  static const std::vector<Key> keys = make_keys();
  return keys;
}

}  // namespace trireme
