#include "job/schema.h"

#include <fmt/format.h>

#include "job/codecs.h"

namespace trireme {
namespace {

using namespace codec;
using enum Duration::Unit;

// `field` gives the key's place in a Job, const or not.
template <class T, class Field>
Key key(std::string key_name, Field field, Codec<T> codec) {
  return {std::move(key_name),
          [=](Job& job, const Value& value) {
            std::optional<T> read = codec.read(value);
            if (!read) value.refuse(codec.expected);
            field(job) = std::move(*read);
          },
          [=](const Job& job) { return codec.write(field(job)); }};
}

// A key whose feature has not landed. Only null, which asks for nothing, is accepted.
Key not_yet(std::string key_name, const std::string& feature) {
  return {std::move(key_name), [=](Job& /*job*/, const Value& value) {
            if (value.shape == Value::Shape::kNull) return;
            value.refuse(fmt::format("{} asks for {}, which is not supported yet", value.shown(), feature),
                         "remove the key");
          }};
}

#define FIELD(member) \
  [](auto& job) -> auto& { return job.member; }

std::vector<Key> make_keys() {
  constexpr int64_t kMostTokens = 1 << 24;
  constexpr int64_t kMostRanks = 1 << 20;
  const auto dtype = choice<DType>({{"fp32", DType::kF32}, {"bf16", DType::kBF16}});
  return {
      key("model.source", FIELD(model.source), folder_or_hub_name()),
      key("model.init", FIELD(model.pretrained), choice<bool>({{"pretrained", true}, {"random", false}})),
      key("model.tokenizer", FIELD(model.tokenizer), or_null(folder_or_hub_name())),
      not_yet("model.lora", "LoRA"),

      key("data.train", FIELD(data.train), paths()),
      key("data.eval", FIELD(data.eval), or_null(paths())),
      key("data.columns.prompt", FIELD(data.columns.prompt), or_null(name())),
      key("data.columns.response", FIELD(data.columns.response), or_null(name())),
      key("data.columns.text", FIELD(data.columns.text), or_null(name())),
      key("data.max_length", FIELD(data.max_length), or_auto(integer(2, kMostTokens))),
      key("data.shuffle", FIELD(data.shuffle), boolean()),
      key("data.drop_last", FIELD(data.drop_last), boolean()),

      key("train.duration", FIELD(train.duration), duration({kUpdates, kEpochs, kTokens, kSamples}, false)),
      key("train.batch", FIELD(train.batch), batch_size()),
      key("train.microbatch_tokens", FIELD(train.microbatch_tokens), or_auto(integer(1, kMostTokens))),
      key("train.precision", FIELD(train.precision), or_auto(dtype)),
      key("train.master_dtype", FIELD(train.master_dtype), dtype),
      key("train.gradient_dtype", FIELD(train.gradient_dtype), dtype),
      key("train.deterministic", FIELD(train.deterministic), or_auto(boolean())),
      key("train.clip_norm", FIELD(optimizer.adamw.clip_norm), or_null(number(0, 1e30))),
      key("train.seed", FIELD(train.seed), integer(0, (int64_t{1} << 53) - 1)),
      key("train.device", FIELD(train.device),
          or_auto(choice<DeviceKind>({{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}))),
      not_yet("train.stall_timeout", "the watchdog"),

      key("optimizer.name", FIELD(optimizer.name), choice<OptimizerName>({{"adamw", OptimizerName::kAdamW}})),
      key("optimizer.lr", FIELD(optimizer.lr), number(0, 1e38)),
      key("optimizer.betas", FIELD(optimizer.adamw.betas), betas()),
      key("optimizer.eps", FIELD(optimizer.adamw.epsilon), number(1e-30, 1e6)),
      key("optimizer.weight_decay", FIELD(optimizer.adamw.weight_decay), number(0, 1e6)),
      key("optimizer.state_dtype", FIELD(optimizer.state_dtype), dtype),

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

}  // namespace

std::span<const Key> job_keys() {
  static const std::vector<Key> keys = make_keys();
  return keys;
}

}  // namespace trireme
