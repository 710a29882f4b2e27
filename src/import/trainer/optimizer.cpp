#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "import/peft_behaviour.h"
#include "import/trainer/sections.h"

namespace trireme::import::trainer {
namespace {

constexpr double kEpsilon = 1e-8;
constexpr std::array kBetas = {0.9, 0.999};

struct Settings {
  bool is_lion;
  Number rate;
  Number beta1;
  Number beta2;
  Number epsilon;
  Number decay;
};

Number number_in(const Entry& entry, double fallback) { return {entry.number(fallback), entry}; }

bool chooses_lion(Translation& t) {
  constexpr std::array<std::string_view, 12> kAdamWs = {
      "adamw_torch",      "adamw_torch_fused", "adamw_torch_xla",  "adamw_torch_npu_fused",
      "adamw_apex_fused", "paged_adamw_32bit", "adamw_hf",         "adamw_8bit",
      "adamw_bnb_8bit",   "paged_adamw_8bit",  "adamw_torch_8bit", "adamw_torch_4bit"};
  constexpr std::array<std::string_view, 4> kLions = {"lion_32bit", "paged_lion_32bit", "lion_8bit", "paged_lion_8bit"};
  const Entry optim = t["optim"];
  const std::string name = optim.text("adamw_torch");
  const bool is_lion = std::ranges::count(kLions, name) > 0;
  if (!is_lion && std::ranges::count(kAdamWs, name) == 0)
    optim.refuse(optim.shown() + " is refused: only AdamW and Lion are here", "use --optim adamw_torch");
  if (name.ends_with("_8bit") || name.ends_with("_4bit")) keep_moments_in_bf16(t, optim);
  if (name == "adamw_hf")
    t.differs("adamw_hf is taken as PyTorch's AdamW, which adds epsilon after the bias correction and not before");
  t.set("optimizer.name", is_lion ? "lion" : "adamw", optim);
  return is_lion;
}

Settings trainers_own(Translation& t) {
  return {chooses_lion(t),
          number_in(t["learning_rate"], kDefaultRate),
          number_in(t["adam_beta1"], kBetas[0]),
          number_in(t["adam_beta2"], kBetas[1]),
          number_in(t["adam_epsilon"], kEpsilon),
          number_in(t["weight_decay"], 0)};
}

Number beta_of(Translation& t, const Entry& betas, int index) {
  const Entry flag = t[fmt::format("adam_beta{}", index + 1)];
  if (!is_explicit(betas)) return passed_to_deepspeed(t, betas, flag, kBetas[index], kBetas[index]);
  if (!betas.is_list() || betas.children().size() != kBetas.size()) {
    betas.refuse(betas.shown() + " is not valid", "give two numbers, or \"auto\"");
    return number_in(flag, kBetas[index]);
  }
  return number_in(agreed_number(betas.children()[index], flag), kBetas[index]);
}

Settings deepspeeds(Translation& t) {
  const Entry type = t["deepspeed.optimizer.type"];
  const Entry params = t["deepspeed.optimizer.params"];
  const std::string name = lower_case(type.required("give AdamW").text("AdamW"));
  if (name != "adam" && name != "adamw" && name != "lion") {
    type.refuse(type.shown() + " is refused: only AdamW and Lion are here", "add deepspeed.optimizer.type=AdamW");
    params.accept();
  }
  t["optim"].has_no_effect();
  t.set("optimizer.name", name == "lion" ? "lion" : "adamw", type);
  t.set("optimizer.decay", "all", type, "DeepSpeed's optimizers decay norms and biases too");

  const bool decays_apart = params["adam_w_mode"].flag(true) || name != "adam";
  const double default_decay = params["torch_adam"].flag() && decays_apart ? 0.01 : 0;
  Settings settings{name == "lion",
                    passed_to_deepspeed(t, params["lr"], t["learning_rate"], kDefaultRate, 1e-3),
                    beta_of(t, params["betas"], 0),
                    beta_of(t, params["betas"], 1),
                    passed_to_deepspeed(t, params["eps"], t["adam_epsilon"], kEpsilon, kEpsilon),
                    passed_to_deepspeed(t, params["weight_decay"], t["weight_decay"], 0, default_decay)};
  if (!decays_apart && settings.decay.value != 0) {
    params["adam_w_mode"].refuse("it adds the weight decay to the gradient, which no optimizer here does",
                                 "add deepspeed.optimizer.params.adam_w_mode=true");
  }
  return settings;
}

void translate_clipping(Translation& t) {
  const Entry flag = t["max_grad_norm"];
  const Entry json = t["deepspeed.gradient_clipping"];
  if (t["deepspeed"] && !json) {
    flag.has_no_effect();
    t.set("train.clip_norm", 0, json);
    t.differs(
        "gradients are not clipped, whatever --max_grad_norm says, since the JSON has no gradient_clipping. The "
        "newest DeepSpeed then clips at 1, as train.clip_norm=1 does");
    return;
  }
  const Entry limit = agreed_number(json, flag);
  t.set("train.clip_norm", std::max(limit.number(1), 0.0), limit);
}

}  // namespace

Number translate_optimizer(Translation& t) {
  const Settings settings = t["deepspeed.optimizer"] ? deepspeeds(t) : trainers_own(t);
  t.set("optimizer.lr", settings.rate.value, settings.rate.from);
  t.set("optimizer.betas", Yaml::list({settings.beta1.value, settings.beta2.value}),
        settings.beta2.from ? settings.beta2.from : settings.beta1.from);
  if (settings.is_lion) {
    settings.epsilon.from.has_no_effect();
  } else {
    t.set("optimizer.eps", settings.epsilon.value, settings.epsilon.from);
  }
  t.set("optimizer.weight_decay", settings.decay.value, settings.decay.from);
  translate_clipping(t);
  return settings.rate;
}

}  // namespace trireme::import::trainer
