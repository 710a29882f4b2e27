#include "job/schema.h"

#include "job/keys.h"

namespace trireme {
namespace {

using namespace codec;
using enum Duration::Unit;

constexpr int64_t kMostUpdates = 1'000'000'000;

// "600", "90s" or "10min".
Codec<double> seconds() {
  return {"a number of seconds from 1 up",
          [](const Value& value) -> std::optional<double> {
            const std::string& text = value.text;
            const bool minutes = text.ends_with("min");
            const auto read = parse_number(text.substr(0, text.size() - (minutes ? 3 : (text.ends_with('s') ? 1 : 0))));
            const double total = read.value_or(0) * (minutes ? 60 : 1);
            return total >= 1 && total <= 1e9 ? std::optional(total) : std::nullopt;
          },
          [](double held) { return fmt::format("{}", held); }};
}

Codec<Duration> interval() { return duration({kUpdates, kEpochs, kTokens, kSamples, kShareOfRun, kMinutes}, false); }

Codec<Duration> interval_or_null() {
  const Codec<Duration> inner = interval();
  return {"null, or " + inner.expected,
          [=](const Value& value) { return value.shape == Value::Shape::kNull ? Duration() : inner.read(value); },
          [=](const Duration& held) { return held.amount == 0 ? "null" : inner.write(held); }, inner.type.with("null")};
}

// False is nothing, and true an empty name.
Codec<std::optional<std::string>> flag_or_name() {
  using Name = std::optional<std::string>;
  return {"true, false or the name of an evaluation set",
          [](const Value& value) -> std::optional<Name> {
            if (const auto flag = boolean().read(value)) return *flag ? Name("") : Name();
            const Name read = name().read(value);
            return read ? std::make_optional(read) : std::nullopt;
          },
          [](const Name& held) { return !held ? "false" : (held->empty() ? "true" : name().write(*held)); }};
}

std::vector<Key> train_keys() {
  return {
      key("train.duration", FIELD(train.duration), duration({kUpdates, kEpochs, kTokens, kSamples}, false)),
      key("train.batch", FIELD(train.batch), batch_size(true)),
      key("train.epoch_updates", FIELD(train.epoch_updates), or_null(integer(1, kMostUpdates))),
      key("train.epoch_multiple", FIELD(train.epoch_multiple), batch_size(false)),
      key("train.loss_group", FIELD(train.loss_group), or_null(integer(1, kMostUpdates))),
      key("train.microbatch_tokens", FIELD(train.microbatch_tokens), or_auto(integer(1, kMostTokens))),
      key("train.precision", FIELD(train.precision), or_auto(state_dtype())),
      key("train.master_dtype", FIELD(train.master_dtype), state_dtype()),
      key("train.gradient_dtype", FIELD(train.gradient_dtype), state_dtype()),
      key("train.deterministic", FIELD(train.deterministic), or_auto(boolean())),
      key("train.clip_norm", FIELD(optimizer.clip_norm), or_null(number(0, 1e30))),
      key("train.seed", FIELD(train.seed), integer(0, (int64_t{1} << 53) - 1)),
      key("train.device", FIELD(train.device),
          or_auto(choice<DeviceKind>({{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}))),
      key("train.stall_timeout", FIELD(train.stall_timeout), or_auto(or_null(seconds()))),
      key("train.from", FIELD(train.from), or_null(folder_or_s3())),
  };
}

std::vector<Key> run_keys() {
  constexpr int64_t kMostRanks = 1 << 20;
  return {
      key("parallel.tensor", FIELD(parallel.tensor), integer(1, kMostRanks)),
      key("parallel.pipeline", FIELD(parallel.pipeline), integer(1, kMostRanks)),
      key("parallel.interleave", FIELD(parallel.interleave), integer(1, kMostRanks)),
      key("parallel.expert", FIELD(parallel.expert), integer(1, kMostRanks)),
      key("parallel.zero", FIELD(parallel.zero), or_auto(integer(0, 3))),
      key("parallel.shard_group", FIELD(parallel.shard_group), or_auto(or_word("all", integer(1, kMostRanks)))),
      key("parallel.offload", FIELD(parallel.offload),
          choice<Offload>({{"none", Offload::kNone}, {"optimizer", Offload::kOptimizer}, {"all", Offload::kAll}})),
      key("parallel.recompute", FIELD(parallel.recompute),
          or_auto(choice<Recompute>({{"none", Recompute::kNone},
                                     {"selective", Recompute::kSelective},
                                     {"full", Recompute::kFull},
                                     {"offload", Recompute::kOffload}}))),

      key("eval.every", FIELD(eval.every), interval_or_null()),
      key("eval.first", FIELD(eval.first), boolean()),
      key("eval.batch", FIELD(eval.batch), batch_size(false)),
      key("eval.drop_last", FIELD(eval.drop_last), boolean()),
      key("eval.max_batches", FIELD(eval.max_batches), or_null(integer(1, kMostUpdates))),
      key("eval.score", FIELD(eval.score), scorer_type()),
      key("eval.max_tokens", FIELD(eval.max_tokens), or_auto(integer(1, 1 << 20))),
      key("eval.metric", FIELD(eval.metric),
          or_auto(choice<EvalMetric>({{"loss", EvalMetric::kLoss},
                                      {"score", EvalMetric::kScore},
                                      {"accuracy", EvalMetric::kAccuracy},
                                      {"f1", EvalMetric::kF1}}))),
      key("eval.patience", FIELD(eval.patience), or_null(integer(1, kMostUpdates))),

      key("metrics.speed_window", FIELD(metrics.speed_window), or_null(integer(1, 1 << 20))),
      key("metrics.memory", FIELD(metrics.memory), boolean()),
      key("metrics.time_left", FIELD(metrics.time_left), boolean()),
      key("metrics.print_every", FIELD(metrics.print_every), interval_or_null()),

      key("checkpoint.every", FIELD(checkpoint.every), interval_or_null()),
      key("checkpoint.keep", FIELD(checkpoint.keep), or_null(or_word("all", integer(1, 1 << 20)))),
      key("checkpoint.keep_best", FIELD(checkpoint.keep_best), flag_or_name()),
      key("checkpoint.background", FIELD(checkpoint.background), or_auto(boolean())),
      key("checkpoint.folder", FIELD(checkpoint.folder), or_null(folder_or_s3())),

      key("export.dtype", FIELD(export_dtype),
          or_auto(choice<DType>({{"fp32", DType::kF32}, {"bf16", DType::kBF16}, {"fp16", DType::kF16}}))),
      key("export.lora", FIELD(model.export_lora),
          or_auto(choice<LoraExport>(
              {{"adapter", LoraExport::kAdapter}, {"merged", LoraExport::kMerged}, {"both", LoraExport::kBoth}}))),
      key("export.weights", FIELD(export_best), choice<bool>({{"best", true}, {"last", false}})),
      key("output", FIELD(output), path()),
  };
}

std::vector<Key> make_keys() {
  std::vector<Key> all;
  for (const auto& section :
       {model_keys(), data_keys(), objective_keys(), train_keys(), optimizer_keys(), schedule_keys(), run_keys()})
    all.insert(all.end(), section.begin(), section.end());
  return all;
}

}  // namespace

std::string describe(const Key& key) {
  const std::string usual = key.write(Job());
  return fmt::format("Takes {}{}.", key.expected, usual == "\"\"" ? "" : "; the default is " + usual);
}

std::span<const Key> job_keys() {
  static const std::vector<Key> keys = make_keys();
  return keys;
}

}  // namespace trireme
