#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "import/trainer/sections.h"

namespace trireme::import::trainer {
namespace {

// What the flags ask for.
struct Warmup {
  Entry from;
  std::string duration;
  std::optional<int64_t> updates;  // unless they depend on the size of the data
};

std::string as_duration(int64_t updates) { return fmt::format("{}ba", updates); }

double share_of(double part, double rate) { return rate > 0 ? part / rate : 0; }

// --warmup_steps wins if it is positive, and below 1 it is a ratio too.
Warmup read_warmup(Translation& t) {
  constexpr double kMostUpdates = 1e15;
  const bool has_steps = t["warmup_steps"].number() != 0 || !t["warmup_ratio"];
  if (has_steps) t["warmup_ratio"].has_no_effect();
  const Entry from = has_steps ? t["warmup_steps"] : t["warmup_ratio"];
  const double amount = from.number();
  if (amount < 0 || amount > (has_steps ? kMostUpdates : 1)) {
    from.refuse(from.shown() + " is not valid", has_steps ? "give a number of updates" : "give a number from 0 to 1");
    return {from, "0ba", 0};
  }
  if (amount == 0 || (has_steps && amount >= 1))
    return {from, as_duration(static_cast<int64_t>(amount)), static_cast<int64_t>(amount)};
  Warmup warmup{from, fmt::format("{}dur", amount), std::nullopt};
  if (const int64_t total = t["max_steps"].integer(); total > 0)
    warmup.updates = static_cast<int64_t>(std::ceil(static_cast<double>(total) * amount));
  return warmup;
}

void translate_least_rate(Translation& t, const Entry& options, double rate) {
  const Entry least = options["min_lr"];
  const Entry share = options["min_lr_rate"];
  if (least && share) contradict(least, share, "keep one of them");
  if (!least) share.required("add --lr_scheduler_kwargs '{\"min_lr_rate\": 0.1}'");
  t.set("schedule.final", least ? share_of(least.number(), rate) : share.number(), least ? least : share);
}

void translate_stable_decay(Translation& t, const Entry& options, const Warmup& warmup) {
  const Entry decay = options["num_decay_steps"];
  const int64_t decay_updates = decay.required().integer(0, 0);
  t.set("schedule.cooldown", as_duration(decay_updates), decay);
  const std::string shape = options["decay_type"].choice("linear cosine 1-sqrt", "cosine");
  t.set("schedule.cooldown_shape", shape == "1-sqrt" ? "sqrt" : shape, options["decay_type"]);
  if (const Entry least = options["min_lr_ratio"]) {
    t.set("schedule.warmup_start", least.number(), least);
    t.set("schedule.cooldown_final", least.number(), least);
  }
  const Entry stable = options["num_stable_steps"];
  if (stable && warmup.updates) {
    t.set("schedule.length", as_duration(*warmup.updates + stable.integer(0, 0) + decay_updates), stable);
  } else if (stable) {
    stable.refuse("it follows a warm-up whose length depends on the data", "give --warmup_steps as a count");
  }
}

void translate_trainers(Translation& t, const Warmup& warmup, double rate) {
  const Entry type = t["lr_scheduler_type"];
  const Entry options = t["lr_scheduler_kwargs"];
  const std::string name = type.choice(
      "linear cosine cosine_with_restarts polynomial constant constant_with_warmup inverse_sqrt cosine_with_min_lr "
      "cosine_warmup_with_min_lr warmup_stable_decay",
      "linear");
  if (name == "constant") {
    t.set("schedule.name", "constant", type, "it has no warm-up");
    for (const Entry& idle : {warmup.from, options}) idle.has_no_effect();
    return;
  }

  t.set("schedule.warmup", warmup.duration, warmup.from);
  const Entry cycles = options["num_cycles"];
  if (name == "cosine_with_restarts") {
    t.set("schedule.name", "cosine_restarts", type);
    t.set("schedule.cycles", cycles.number(1), cycles);
  } else if (name.starts_with("cosine")) {
    t.set("schedule.name", "cosine", type);
    if (cycles) t.set("schedule.cycles", cycles.number(), cycles);
    if (name.ends_with("min_lr")) translate_least_rate(t, options, rate);
    if (name == "cosine_warmup_with_min_lr") t.set("schedule.lag", -1, type, "it runs one update ahead");
  } else if (name == "inverse_sqrt") {
    t.set("schedule.name", "inv_sqrt", type);
    if (const Entry scale = options["timescale"]) t.set("schedule.timescale", as_duration(scale.integer(1, 1)), scale);
  } else if (name == "polynomial") {
    t.set("schedule.name", "linear", type);
    t.set("schedule.power", options["power"].number(1), options["power"]);
    t.set("schedule.final", share_of(options["lr_end"].number(1e-7), rate), options["lr_end"]);
  } else {
    t.set("schedule.name", name == "linear" ? "linear" : "constant", type);
    if (name == "warmup_stable_decay") translate_stable_decay(t, options, warmup);
  }
}

void translate_deepspeeds_warmup(Translation& t, const Entry& params, const Warmup& warmup) {
  constexpr int64_t kDefaultUpdates = 1000;
  const Entry steps = params["warmup_num_steps"];
  if (is_auto(steps)) {
    t.set("schedule.warmup", warmup.duration, warmup.from);
  } else {
    const int64_t updates = steps.integer(kDefaultUpdates, 0);
    t.set("schedule.warmup", as_duration(updates), steps);
    const bool same = warmup.updates && std::max<int64_t>(*warmup.updates, 1) == std::max<int64_t>(updates, 1);
    if (steps && warmup.from && warmup.updates && !same) {
      contradict(steps, warmup.from, fmt::format("make them the same, or add {}=auto to follow the flag", steps.key()));
    } else if (warmup.from && !same) {
      t.differs(fmt::format("the warm-up has the {} updates of {}, and does not follow {} {}", updates, steps.key(),
                            warmup.from.key(), warmup.from.shown()));
    }
  }
  t.set("schedule.least_warmup", 2, "DeepSpeed warms up for at least two updates");
  t.set("schedule.warmup_shape", params["warmup_type"].choice("log linear", "log"), params["warmup_type"]);
  t.set("schedule.lag", 1, "DeepSpeed's schedule starts to move after the second update");
}

void translate_deepspeeds_length(Translation& t, const Entry& total) {
  if (!is_explicit(total.required("give \"auto\""))) return;
  const int64_t updates = total.integer(1, 1);
  if (t["max_steps"].integer() > 0) {
    agreed_number(total, t["max_steps"]);
  } else {
    t.set("schedule.length", as_duration(updates), total);
    t.differs(
        fmt::format("the schedule ends after the {} updates of {}, however many the epochs make; the Trainer "
                    "refuses to start unless they are the same",
                    updates, total.key()));
  }
}

// WarmupLR and WarmupDecayLR have a rate of their own, which replaces the optimizer's.
Number peak_rate(Translation& t, const Entry& peak, bool decays, const Number& rate) {
  const Entry flag = t["learning_rate"];
  if (!peak && !decays) return rate;
  if (is_auto(peak) && !flag && rate.from) return rate;
  return passed_to_deepspeed(t, peak, flag, kDefaultRate, 1e-3);
}

void translate_deepspeeds(Translation& t, const Warmup& warmup, const Number& rate) {
  const Entry type = t["deepspeed.scheduler.type"];
  const Entry params = t["deepspeed.scheduler.params"];
  const std::string name = type.required().choice("WarmupLR WarmupDecayLR WarmupCosineLR");
  for (const Entry& idle : {t["lr_scheduler_type"], t["lr_scheduler_kwargs"]}) idle.has_no_effect();
  if (name.empty()) return params.accept();
  if (const Entry flag = t["lr_scheduler_type"]) {
    t.differs(
        fmt::format("the JSON's {} overrides {} {}, as it silently did under DeepSpeed; to follow the flag, add "
                    "'~deepspeed.scheduler'",
                    name, flag.key(), flag.shown()));
  }

  translate_deepspeeds_warmup(t, params, warmup);
  if (name != "WarmupLR") translate_deepspeeds_length(t, params["total_num_steps"]);
  if (name == "WarmupCosineLR") {
    t.set("schedule.name", "cosine", type);
    t.set("schedule.decay_lead", 1, type, "its cosine is one update ahead of its warm-up");
    t.set("schedule.final", params["cos_min_ratio"].number(1e-4), params["cos_min_ratio"]);
    if (const Entry start = params["warmup_min_ratio"]; start.number() != 0) {
      t.set("schedule.warmup_start", start.number(), start);
      t.set("schedule.lag_rate", 0, type, "its first update has no rate");
    }
    return;
  }

  const bool decays = name == "WarmupDecayLR";
  const Number peak = peak_rate(t, params["warmup_max_lr"], decays, rate);
  t.set("schedule.name", decays ? "linear" : "constant", type);
  t.set("optimizer.lr", peak.value, peak.from);
  if (const Entry least = params["warmup_min_lr"]; is_explicit(least) && least.number() != 0) {
    t.set("schedule.warmup_start", share_of(least.number(), peak.value), least);
    if (decays) t.set("schedule.final", share_of(least.number(), peak.value), least);
  }
}

}  // namespace

void translate_schedule(Translation& t, const Number& rate) {
  const Warmup warmup = read_warmup(t);
  if (t["deepspeed.scheduler"]) {
    translate_deepspeeds(t, warmup, rate);
  } else {
    translate_trainers(t, warmup, rate.value);
  }
}

}  // namespace trireme::import::trainer
