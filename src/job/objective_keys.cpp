#include <fmt/ranges.h>

#include <set>

#include "base/json.h"
#include "data/rows/class_labels.h"
#include "job/keys.h"

namespace trireme {
namespace {

using ObjectiveName = ObjectiveSection::Name;
using ObjectiveLoss = ObjectiveSection::Loss;

codec::Codec<ObjectiveName> objective_name() {
  using enum ObjectiveSettings::Name;
  auto type = codec::choice<ObjectiveName>({{"language_model", kLanguageModel},
                                            {"auto", kLanguageModel},
                                            {"dpo", kDpo},
                                            {"classification", kClassification},
                                            {"reward", kReward},
                                            {"grpo", kGrpo}});
  type.expected = "auto or language_model, dpo, classification, reward or grpo";
  return type;
}

std::string quoted_list(const std::vector<std::string>& texts) {
  std::vector<std::string> quoted(texts.size());
  std::ranges::transform(texts, quoted.begin(), json_string);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

bool is_list_of_texts(const Value& value) {
  const auto has_null = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  return value.shape == Value::Shape::kList && !value.items.empty() && std::ranges::none_of(value.items, has_null);
}

codec::Codec<std::vector<std::string>> class_names() {
  return {"a list of the classes' names, each once",
          [](const Value& value) {
            const std::set<std::string> distinct(value.items.begin(), value.items.end());
            const bool is_valid = is_list_of_texts(value) && distinct.size() == value.items.size() &&
                                  distinct.size() <= ClassLabels::kMostClasses && !distinct.contains("");
            return is_valid ? std::optional(value.items) : std::nullopt;
          },
          quoted_list};
}

std::optional<ScorerSpec> read_scorer(const Value& value) {
  using enum ScorerSpec::Kind;
  if (value.shape == Value::Shape::kNull) return ScorerSpec();
  if (value.text == "final_number" || value.text == "exact")
    return ScorerSpec{.kind = value.text == "exact" ? kExact : kFinalNumber};
  if (value.shape != Value::Shape::kMap) return std::nullopt;
  value.allow_only({"regex", "command", "folder", "timeout"});
  if (const Value* regex = value.find("regex")) {
    if (value.children.size() > 1) value.refuse("a regex takes no other entry", "keep only regex, or only command");
    return ScorerSpec{.kind = kRegex, .regex = codec::name().require(*regex)};
  }
  const Value* command = value.find("command");
  if (command == nullptr) return std::nullopt;
  if (!is_list_of_texts(*command)) command->refuse("a list of a program and its arguments, as [python3, score.py]");
  ScorerSpec scorer{
      .kind = kCommand, .command = command->items, .folder = fs::absolute(value.folder / ".").lexically_normal()};
  if (const Value* folder = value.find("folder")) scorer.folder = codec::path().require(*folder);
  if (const Value* timeout = value.find("timeout")) scorer.timeout = codec::number(0.1, 1e9).require(*timeout);
  return scorer;
}

std::string write_scorer(const ScorerSpec& scorer) {
  switch (scorer.kind) {
    case ScorerSpec::Kind::kNone: return "null";
    case ScorerSpec::Kind::kFinalNumber: return "final_number";
    case ScorerSpec::Kind::kExact: return "exact";
    case ScorerSpec::Kind::kRegex: return fmt::format("{{regex: {}}}", json_string(scorer.regex));
    case ScorerSpec::Kind::kCommand: break;
  }
  return fmt::format("{{command: {}, folder: {}, timeout: {}}}", quoted_list(scorer.command),
                     json_string(scorer.folder.string()), scorer.timeout);
}

Key objective_name_key() {
  Key name = key("objective.name", FIELD(objective.name), objective_name());
  name.read = [read = name.read](Job& job, const Value& value) {
    read(job, value);
    choose_default_lr(job);
  };
  return name;
}

}  // namespace

codec::Codec<ScorerSpec> scorer_type() {
  return {"null, final_number, exact, {regex: PATTERN} or {command: [PROGRAM, ARGUMENT, ...]}",
          read_scorer,
          write_scorer,
          {.words = {"null", "final_number", "exact"}}};
}

std::vector<Key> objective_keys() {
  using namespace codec;
  using enum ObjectiveSection::Loss;
  return {
      objective_name_key(),
      key("objective.loss", FIELD(objective.loss),
          or_auto(choice<ObjectiveLoss>({{"sigmoid", kSigmoid},
                                         {"ipo", kIpo},
                                         {"single_label", kSingleLabel},
                                         {"multi_label", kMultiLabel},
                                         {"regression", kRegression}}))),
      key("objective.beta", FIELD(objective.beta), or_auto(number(0, 1e6))),
      key("objective.labels", FIELD(objective.labels), or_auto(class_names())),
      key("objective.generations", FIELD(objective.generations), integer(2, 1 << 12)),
      key("objective.max_tokens", FIELD(objective.max_tokens), integer(1, 1 << 20)),
      key("objective.reward", FIELD(objective.reward), scorer_type()),
  };
}

// TRL's and the Trainer's. An adapter starts at zero, and needs ten times the rate of the weights.
void choose_default_lr(Job& job) {
  constexpr std::array<std::array<double, 2>, 5> kRates = {
      {{2e-5, 2e-4}, {1e-6, 1e-5}, {5e-5, 5e-4}, {1e-4, 1e-3}, {1e-6, 1e-5}}};
  if (!job.optimizer.has_own_lr)
    job.optimizer.lr = kRates[static_cast<size_t>(job.objective.name)][job.model.lora ? 1 : 0];
}

void check_objective_keys(const Job& job) {
  using enum ObjectiveSettings::Name;
  const ObjectiveSection& asked = job.objective;
  const ObjectiveSection usual;
  const DataSection& data = job.data;
  const std::string name = objective_name().write(asked.name);
  const auto only_for = [&](const char* key, bool is_set, std::initializer_list<ObjectiveName> names) {
    if (!is_set || std::ranges::count(names, asked.name) > 0) return;
    std::vector<std::string> words;
    for (const ObjectiveName each : names) words.push_back(objective_name().write(each));
    throw InputError(job.place_of(key), fmt::format("this value has no meaning for the objective {}", name),
                     "remove the key, or set objective.name to " + list_of(words, "or"));
  };
  only_for("objective.loss", asked.loss == ObjectiveLoss::kSigmoid, {kDpo, kReward});
  only_for("objective.loss", asked.loss == ObjectiveLoss::kIpo, {kDpo});
  only_for("objective.loss", asked.loss >= ObjectiveLoss::kSingleLabel, {kClassification});
  only_for("objective.beta", asked.beta.has_value(), {kDpo, kGrpo});
  only_for("objective.labels", asked.labels.has_value(), {kClassification});
  only_for("data.columns.label", !data.columns.label.empty(), {kClassification});
  only_for("objective.generations", asked.generations != usual.generations, {kGrpo});
  only_for("objective.max_tokens", asked.max_tokens != usual.max_tokens, {kGrpo});
  only_for("objective.reward", static_cast<bool>(asked.reward), {kGrpo});
  only_for("eval.score", static_cast<bool>(job.eval.score), {kLanguageModel, kDpo, kGrpo});
  only_for("eval.metric", job.eval.metric == EvalMetric::kF1, {kClassification});
  only_for("eval.metric", job.eval.metric == EvalMetric::kLoss || job.eval.metric == EvalMetric::kAccuracy,
           {kLanguageModel, kDpo, kClassification, kReward});
  only_for("train.loss_group", job.train.loss_group > 0, {kLanguageModel});
  only_for("train.batch", job.train.batch.in_tokens, {kLanguageModel, kDpo, kClassification, kReward});
  only_for("data.join_rows", data.join_rows > 0, {kLanguageModel});
  only_for("data.cut_end", data.cut_end != CutEnd::kNone, {kLanguageModel});
  only_for("data.long_samples", data.long_samples == LongSamples::kWindows, {kLanguageModel});
  only_for("data.long_samples",
           data.long_samples == LongSamples::kTruncate || data.long_samples == LongSamples::kTruncateLeft ||
               data.long_samples == LongSamples::kTruncateRows,
           {kLanguageModel, kDpo, kClassification, kReward});
  only_for("data.window_overlap", data.window_overlap > 0, {kLanguageModel});
  only_for("data.targets.prompts", data.targets.prompts_from > 0, {kLanguageModel});
  only_for("data.targets.never", !data.targets.never.empty(), {kLanguageModel});
  only_for("data.mask_rate", data.mask_rate != DataSection().mask_rate, {kLanguageModel});
  only_for("data.version", !data.since(2), {kLanguageModel});

  if (asked.name == kDpo && asked.beta == 0.0)
    throw InputError(job.place_of("objective.beta"), "with 0, DPO has no gradient", "give a number such as 0.1");
  if (asked.name == kGrpo && !asked.reward) {
    throw InputError(job.place_of("objective.name"), "GRPO needs objective.reward, which is not set",
                     "set it to final_number, exact, {regex: PATTERN} or {command: [PROGRAM, ...]}");
  }
  for (const auto& [key, needs_score] : {std::pair{"eval.metric", job.eval.metric == EvalMetric::kScore},
                                         {"eval.max_tokens", job.eval.max_tokens.has_value()}}) {
    if (needs_score && !job.eval_scorer())
      throw InputError(job.place_of(key), "it is about eval.score, which is not set", "set that, or remove this key");
  }
  if (job.eval.score && data.join_rows > 0)
    throw InputError(job.place_of("eval.score"), "rows that are joined have no prompts",
                     "remove it, or data.join_rows");
}

}  // namespace trireme
