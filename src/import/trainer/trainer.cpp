#include "import/trainer/trainer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "import/trainer/arguments.h"
#include "import/trainer/defaults.h"
#include "import/trainer/rules.h"
#include "import/trainer/sections.h"

namespace trireme::import {
namespace trainer {
namespace {

void name_missing_flags(Translation& t) {
  if (!t["deepspeed"] || t.document().children.size() > 1) return;
  t.differs(
      "no flags were given, so what the JSON leaves out or calls \"auto\" has the Trainer's default. Put the launch "
      "script's flags after --, above all --model_name_or_path, --data_path or --train_file, --output_dir, "
      "--per_device_train_batch_size, --gradient_accumulation_steps, --learning_rate, --num_train_epochs, "
      "--warmup_ratio and --bf16");
}

void translate(Translation& t) {
  name_missing_flags(t);
  name_library_defaults(t);
  const Objective objective = objective_of(t.document(), t.launch());
  const Script script = script_of(t.document(), objective);
  translate_objective(t, objective);
  const bool has_adapters = translate_lora(t, script);
  translate_model(t);
  const bool evaluates = translate_intervals(t);
  const int64_t packed_length = translate_data(t, {script, objective, evaluates, has_adapters});
  const int64_t model_ranks = translate_layout(t, script);
  translate_precision(t);
  translate_batches(t, objective, model_ranks, packed_length);
  translate_schedule(t, translate_optimizer(t));
}

std::string spelling_of(const Path& path) {
  const bool is_in_json = path.size() > 1 && path[0] == "deepspeed";
  return fmt::format("{}{}", is_in_json ? "" : "--", fmt::join(path, "."));
}

}  // namespace

KeyRules rules() {
  static const std::vector<KeyRule> all = [] {
    std::vector<KeyRule> joined;
    for (const KeyRules part : {argument_rules(), script_rules(), deepspeed_rules()})
      joined.insert(joined.end(), part.begin(), part.end());
    return joined;
  }();
  return all;
}

}  // namespace trainer

Tool trainer_tool() {
  return {"Transformers",     trainer::rules(),    trainer::recognises, trainer::gather_arguments,
          trainer::translate, trainer::spelling_of};
}

}  // namespace trireme::import
