#include <fmt/format.h>

#include "base/strings.h"
#include "base/wording.h"
#include "import/foreign_checkpoints.h"
#include "import/trainer/sections.h"
#include "import/words.h"

namespace trireme::import::trainer {
namespace {

constexpr double kDefaultSteps = 500;

// Steps below 1 are a share of the run.
void set_interval(Translation& t, std::string_view key, const Entry& strategy, std::string_view kind,
                  const Entry& steps) {
  if (kind == "steps") {
    const double count = steps.number(kDefaultSteps);
    t.set(key, count > 0 ? Yaml(fmt::format("{}{}", count, count < 1 ? "dur" : "ba")) : Yaml(std::nullopt), steps);
  } else {
    t.set(key, kind == "epoch" ? Yaml("1ep") : Yaml(std::nullopt), strategy);
  }
}

bool translate_evaluation(Translation& t) {
  const Entry strategy = one_of(t, {"eval_strategy", "evaluation_strategy"});
  const std::string kind = strategy.choice("no steps epoch", "no");
  const Entry steps = t["eval_steps"];
  if (kind != "steps") steps.has_no_effect();
  set_interval(t, "eval.every", strategy, kind, steps.number() > 0 ? steps : t["logging_steps"]);
  if (const Entry patience = t["early_stopping_steps"]) t.set("eval.patience", patience.integer(1, 1), patience);
  const bool starts_with_one = t["eval_on_start"].flag();
  if (starts_with_one) t.set("eval.first", true, t["eval_on_start"]);
  return t["do_eval"].flag() || starts_with_one || kind != "no";
}

void translate_best(Translation& t, const Entry& wanted) {
  const Entry metric = t["metric_for_best_model"];
  std::string name = metric.text("loss");
  if (name.starts_with("eval_")) name.erase(0, 5);
  if (name == "rewards/accuracies") name = "accuracy";
  if (name == "reward") name = "score";
  if (!is_one_of(name, {"loss", "accuracy", "f1", "score"})) {
    metric.refuse(metric.shown() + " is refused: checkpoints are ranked by loss, accuracy, f1 or reward",
                  "use one of those, such as --metric_for_best_model loss");
  } else if (t["greater_is_better"].flag(name != "loss") != (name != "loss")) {
    t["greater_is_better"].refuse("the best checkpoint has the lowest loss, or the highest of any other metric",
                                  "remove it");
  } else if (name != "loss") {
    t.set("eval.metric", name, metric);
  }
  t.set("checkpoint.keep_best", true, wanted);
}

void translate_saving(Translation& t, bool evaluates) {
  const Entry strategy = t["save_strategy"];
  const std::string kind = strategy.choice("no steps epoch best", "steps");
  if (kind != "steps") t["save_steps"].has_no_effect();
  set_interval(t, "checkpoint.every", strategy, kind, t["save_steps"]);
  const int64_t limit = t["save_total_limit"].integer();
  t.set("checkpoint.keep", limit > 0 ? Yaml(limit) : Yaml("all"), t["save_total_limit"]);

  const Entry load_best = t["load_best_model_at_end"];
  if (evaluates && (load_best.flag() || kind == "best")) {
    translate_best(t, load_best.flag() ? load_best : strategy);
    if (!load_best.flag()) t.set("export.weights", "last", strategy, "the best is not loaded at the end");
  } else {
    for (const Entry& idle : {load_best, t["metric_for_best_model"], t["greater_is_better"]}) idle.has_no_effect();
  }
}

void name_loggers(Translation& t) {
  std::vector<std::string> names;
  for (const std::string& name : words_in(t["report_to"])) {
    if (name != "none") names.push_back(name == "all" ? "all of them" : shorten(name));
  }
  for (const char* monitor : {"tensorboard", "wandb", "csv_monitor", "comet"}) {
    const Entry enabled = t["deepspeed"][monitor]["enabled"];
    if (is_explicit(enabled) && enabled.flag()) names.push_back(fmt::format("deepspeed.{}", monitor));
  }
  if (t["use_swanlab"].flag()) names.emplace_back("swanlab");
  t.asks_for_loggers(names);
}

}  // namespace

bool translate_intervals(Translation& t) {
  t.set("output", absolute_path(t["output_dir"].text("trainer_output")), t["output_dir"]);
  refuse_to_ignore_checkpoints(t, "resume_from_checkpoint", absolute_path(t["output_dir"].text("trainer_output")));
  t.differs("the final model goes to model/ in the output folder; run again, the job resumes unless given --overwrite");
  const bool evaluates = translate_evaluation(t);
  if (evaluates) t.differs("the evaluation loss is the mean over all targets, and not of the batches' means");
  translate_saving(t, evaluates);

  const Entry strategy = t["logging_strategy"];
  const std::string kind = strategy.choice("no steps epoch", "steps");
  if (kind != "steps") t["logging_steps"].has_no_effect();
  if (strategy || t["logging_steps"]) set_interval(t, "metrics.print_every", strategy, kind, t["logging_steps"]);
  name_loggers(t);
  return evaluates;
}

}  // namespace trireme::import::trainer
