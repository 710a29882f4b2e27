#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "import/foundry/sections.h"
#include "import/peft_behaviour.h"

namespace trireme::import::foundry {
namespace {

using enum Duration::Unit;

// Composer turns a share of the run into the run's own unit, and epochs into batches.
std::string clock_of(Duration warmup, Duration length, Duration run) {
  for (const Duration& time : {warmup, length, run}) {
    if (time.unit == kShareOfRun) continue;
    return time.unit == kTokens ? "tokens" : (time.unit == kSamples ? "samples" : "updates");
  }
  return "updates";
}

double positive(const Entry& entry) {
  const double factor = entry.number(1);
  if (factor > 0) return factor;
  entry.refuse(fmt::format("{} is not valid", entry.shown()), "give a number above 0");
  return 1;
}

// Returns the factor at the end of the warm-up, which the optimizer's keys take in.
double translate_schedule(Translation& job, const Entry& scheduler, Duration run, const Batch& batch) {
  const auto span = [&](const char* key, const Entry& entry, Duration fallback) {
    const Duration time = read_time(entry, fallback, batch);
    if (entry) job.set(key, time.text(), entry);
    return time;
  };
  const Entry name = scheduler["name"].required("name a scheduler, such as cosine_with_warmup");
  const std::string kind =
      name.choice("cosine_with_warmup linear_decay_with_warmup constant_with_warmup inv_sqrt_with_warmup");
  const Duration warmup = span("schedule.warmup", scheduler["t_warmup"].required("add it, as 100ba or 0ba"), {});
  const Duration length = span("schedule.length", scheduler["t_max"], {1, kShareOfRun});
  job.set("schedule.lag", 1, "Composer steps its scheduler before its clock");
  job.set("schedule.rounding", "floor", "it cuts a share of the run to a whole number");
  if (const std::string clock = clock_of(warmup, length, run); clock != "updates")
    job.set("schedule.clock", clock, scheduler["t_warmup"], "its unit");

  double peak = 1;
  if (kind == "cosine_with_warmup" || kind == "linear_decay_with_warmup") {
    const bool linear = kind.starts_with("linear");
    peak = linear ? positive(scheduler["alpha_i"]) : 1;
    job.set("schedule.name", linear ? "linear" : "cosine", name);
    job.set("schedule.final", scheduler["alpha_f"].number(0) / peak, scheduler["alpha_f"]);
  } else if (kind == "constant_with_warmup") {
    peak = positive(scheduler["alpha"]);
    job.set("schedule.name", "constant", name);
  } else if (!kind.empty()) {
    job.set("schedule.name", "inv_sqrt", name);
    if (span("schedule.timescale", scheduler["t_scale"].required(), {1}).amount == 0)
      scheduler["t_scale"].refuse("the decay would divide by 0", "give a longer time");
    span("schedule.cooldown", scheduler["t_cooldown"].required(), {});
    job.set("schedule.final", scheduler["alpha_f_decay"].number(0), scheduler["alpha_f_decay"]);
    job.set("schedule.cooldown_final", scheduler["alpha_f_cooldown"].number(0), scheduler["alpha_f_cooldown"]);
  }
  return peak;
}

void translate_optimizer(Translation& job, const Entry& optimizer, double peak) {
  const Entry name = optimizer["name"].required("set it to decoupled_adamw or decoupled_lionw");
  const std::string kind = name.text("decoupled_adamw");
  const bool lion = kind.find("lion") != std::string::npos;
  if (kind != "decoupled_adamw" && kind != "decoupled_lionw") {
    name.refuse(fmt::format("there is no optimizer {} here", name.shown()),
                fmt::format("give optimizer.name={}", lion ? "decoupled_lionw" : "decoupled_adamw"));
    optimizer.accept();
    return;
  }
  const char* const scaled = peak == 1 ? "" : "times the scheduler's alpha";
  job.set("optimizer.name", kind, name);
  job.set("optimizer.lr", peak * optimizer["lr"].number(lion ? 1e-4 : 1e-3), optimizer["lr"], scaled);
  job.set("optimizer.weight_decay", peak * optimizer["weight_decay"].number(lion ? 0 : 1e-5), optimizer["weight_decay"],
          scaled);
  if (const Entry betas = optimizer["betas"]) job.set("optimizer.betas", Yaml::verbatim(betas.json()), betas);
  if (lion) {
    optimizer["eps"].has_no_effect();
  } else {
    job.set("optimizer.eps", optimizer["eps"].number(1e-8), optimizer["eps"]);
  }
}

// The globs that match the names in which `expression` is found; nothing unless it is a simple one.
std::optional<std::vector<std::string>> as_globs(std::string_view expression) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kPieces = {
      {{".*", "*"}, {"\\.", "."}, {"\\d", "[0-9]"}, {".", "?"}}};
  std::vector<std::string> globs = {"*"};
  while (!expression.empty()) {
    const auto* const piece =
        std::ranges::find_if(kPieces, [&](const auto& each) { return expression.starts_with(each.first); });
    const char next = expression.front();
    if (piece != kPieces.end()) {
      globs.back() += piece->second;
    } else if (next == '|') {
      globs.emplace_back("*");
    } else if (std::isalnum(static_cast<unsigned char>(next)) != 0 || std::string_view("_-[]").find(next) < 4) {
      globs.back() += next;
    } else {
      return std::nullopt;
    }
    expression.remove_prefix(piece != kPieces.end() ? piece->first.size() : 1);
  }
  for (std::string& glob : globs) glob += '*';
  return globs;
}

void translate_frozen(Translation& job) {
  const Entry saved = job["model.peft_config.modules_to_save"];
  const Entry disabled = job["optimizer.disable_grad"];
  std::vector<Yaml> patterns;
  for (const std::string& module : saved.texts()) patterns.emplace_back("!*" + module);
  for (const std::string& expression : disabled.texts()) {
    if (const auto globs = as_globs(expression)) {
      patterns.insert(patterns.end(), globs->begin(), globs->end());
    } else {
      disabled.refuse(fmt::format("no glob matches what {} does", disabled.shown()),
                      "remove it, and give globs as model.freeze=[embed_tokens,'layers.[0-3]']");
    }
  }
  if (!patterns.empty()) job.set("model.freeze", Yaml::list(patterns), disabled.or_else(saved));
  untie_saved_tables(job, saved, saved.texts());
}

void translate_algorithms(Translation& job) {
  const Entry clipping = job["algorithms.gradient_clipping"];
  if (!clipping) {
    job.set("train.clip_norm", std::nullopt, "Composer clips only if it is told to");
  } else if (const Entry type = clipping["clipping_type"]; type.required("set it to norm").text("norm") != "norm") {
    type.refuse(fmt::format("gradients are clipped by their norm, not by {}", type.shown()),
                "give algorithms.gradient_clipping.clipping_type=norm");
  }
  const Entry threshold = clipping["clipping_threshold"];
  if (clipping) job.set("train.clip_norm", positive(threshold.required()), threshold);

  // These need no arguments, so the rules would take them for empty.
  for (const Entry& surgery : {job["algorithms.alibi"], job["algorithms.gated_linear_units"]}) {
    if (surgery) surgery.refuse("it rebuilds the model's layers in Python", "remove it");
  }
}

}  // namespace

void translate_optimization(Translation& job, const Batch& batch) {
  const Entry duration = job["max_duration"].required("add it, as 1ep or 1000ba");
  const Duration run = read_time(duration, {1, kEpochs}, batch);
  job.set("train.duration", run.text(), duration);
  translate_optimizer(job, job["optimizer"], translate_schedule(job, job["scheduler"], run, batch));
  translate_frozen(job);
  translate_algorithms(job);
}

}  // namespace trireme::import::foundry
