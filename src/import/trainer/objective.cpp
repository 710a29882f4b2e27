#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "import/trainer/defaults.h"
#include "import/trainer/sections.h"
#include "import/words.h"

namespace trireme::import::trainer {
namespace {

// TRL's think_format_reward.
constexpr std::string_view kThinkFormat = R"((?s)\A<think>(?!.*<think>).*?</think>)";

// Flags that only GRPO reads.
constexpr std::array kGrpoFlags = {"num_generations", "max_completion_length", "reward_funcs", "reward_weights"};

std::string text_of(const Node& flags, std::string_view name) {
  const Node* flag = flags.find(name);
  return flag == nullptr ? "" : (flag->children.empty() ? flag->text : flag->children[0].text);
}

void translate_dpo(Translation& t) {
  t.set("objective.name", "dpo", t["stage"]);
  const Entry beta = one_of(t, {"beta", "pref_beta"});
  if (beta) t.set("objective.beta", beta.number(), beta);
  const Entry loss = one_of(t, {"loss_type", "pref_loss"});
  const std::vector<std::string> names = words_in(loss);
  if (names.size() > 1 || (names.size() == 1 && names[0] != "sigmoid" && names[0] != "ipo"))
    return loss.refuse(loss.shown() + " is refused: DPO's losses here are sigmoid and ipo", "name one of the two");
  if (loss) t.set("objective.loss", names.empty() ? "sigmoid" : names[0], loss);
}

void translate_reward(Translation& t) {
  const Entry functions = t["reward_funcs"];
  const std::vector<std::string> names = words_in(functions);
  // One function's weight cancels in the advantage, but for its sign.
  const Entry weights = t["reward_weights"];
  if (words_in(weights).size() == 1 && words_in(weights)[0].starts_with('-'))
    weights.refuse("a reward cannot be turned around", "remove it");
  if (t.override_of("objective.reward")) return;
  if (names == std::vector<std::string>{"think_format_reward"})
    return t.set("objective.reward", Yaml::map({{"regex", kThinkFormat}}), functions);
  if (names == std::vector<std::string>{"accuracy_reward"}) {
    t.differs("accuracy_reward is taken as final_number, which compares numbers and no other expressions");
    return t.set("objective.reward", "final_number", functions);
  }
  functions.refuse(
      names.empty() ? "it is not set, and GRPO needs a reward" : "these rewards are Python, which is not run here",
      "add objective.reward=final_number, or 'objective.reward={command: [python3, score.py]}' with a script that "
      "reads "
      "rows and writes their scores");
}

void translate_grpo(Translation& t) {
  t.set("objective.name", "grpo", t["reward_funcs"]);
  t["loss_type"].choice("dapo", "dapo");
  if (const Entry beta = t["beta"]) t.set("objective.beta", beta.number(), beta);
  t.set("objective.generations", t["num_generations"].integer(8, 2), t["num_generations"]);
  t.set("objective.max_tokens", t["max_completion_length"].integer(512, 1), t["max_completion_length"]);
  translate_reward(t);
  t.differs("completions are drawn from train.seed, not by PyTorch");
}

}  // namespace

Objective objective_of(const Node& flags, const Launch& launch) {
  using enum Objective;
  if (const std::optional<std::string> name = launch.override_of("objective.name"))
    return *name == "dpo"              ? kDpo
           : *name == "reward"         ? kReward
           : *name == "grpo"           ? kGrpo
           : *name == "classification" ? kClassification
                                       : kImitation;
  if (sets_any(flags, {"stage"})) return text_of(flags, "stage") == "dpo" ? kDpo : kImitation;
  if (std::ranges::any_of(kGrpoFlags, [&](const char* name) { return sets_any(flags, {name}); }) ||
      sets_any(flags, {"use_vllm"}))
    return kGrpo;
  if (sets_any(flags, {"center_rewards_coefficient"}) || text_of(flags, "lora_task_type") == "SEQ_CLS") return kReward;
  const bool has_dpo_loss = sets_any(flags, {"loss_type"}) && !text_of(flags, "loss_type").ends_with("nll") &&
                            text_of(flags, "loss_type") != "dft";
  return has_dpo_loss || sets_any(flags, {"beta", "precompute_ref_log_probs"}) ? kDpo : kImitation;
}

void translate_objective(Translation& t, Objective objective) {
  switch (objective) {
    case Objective::kDpo: translate_dpo(t); break;
    case Objective::kGrpo: translate_grpo(t); break;
    case Objective::kReward: t.set("objective.name", "reward", t["lora_task_type"]); break;
    case Objective::kClassification: break;
    case Objective::kImitation: t["loss_type"].choice("nll chunked_nll", "nll"); break;
  }
  t["lora_task_type"].choice(
      objective == Objective::kReward || objective == Objective::kClassification ? "SEQ_CLS" : "CAUSAL_LM", "");
  // LLaMA-Factory's forms carry these for every stage.
  if (objective != Objective::kDpo) {
    for (const char* idle : {"pref_beta", "pref_loss"}) t[idle].has_no_effect();
  }
}

}  // namespace trireme::import::trainer
