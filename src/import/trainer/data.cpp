#include <fmt/format.h>

#include <algorithm>

#include "import/dataset_files.h"
#include "import/trainer/defaults.h"
#include "import/trainer/sections.h"

namespace trireme::import::trainer {
namespace {

// The scripts read three columns and no others. Those for GSM8K split a query at its first line break.
constexpr std::string_view kAlpacaRow =
    "{% if instruction is defined %}"
    "{{ {'instruction': instruction, 'input': input or '', 'output': output} | tojson }}"
    "{% elif query is defined and response is defined %}{% set first, _, rest = query.partition('\\n') %}"
    "{{ {'instruction': first, 'input': rest, 'output': response} | tojson }}"
    "{% else %}{{ row | tojson }}{% endif %}";

// `datasets` hands a script this many rows at a time.
constexpr int64_t kRowsAtOnce = 1000;

Entry training_source(Translation& t) { return one_of(t, {"data_path", "train_file", "dataset"}); }

Entry evaluation_source(Translation& t) { return one_of(t, {"validation_file", "eval_data_path", "eval_dataset"}); }

Entry length_flag(Translation& t) {
  return one_of(t, {"model_max_length", "block_size", "max_seq_length", "max_length", "cutoff_len"});
}

void supply_file(Translation& t, std::string_view key, const Entry& from, std::string_view problem) {
  t.cannot_run(from, problem, fmt::format("download it, and add {}=FILE", key), key);
}

// Scripts take a path, and some the name of a data set.
void set_file(Translation& t, std::string_view key, const Entry& from) {
  const std::string name = from.text();
  if (fs::path(name).has_extension() || folder_or_hub_name(name).starts_with('/')) {
    t.set(key, absolute_path(name), from);
  } else {
    supply_file(t, key, from, from.shown() + " is not here, and only a script can load a data set by its name");
  }
}

DatasetFiles files_of_split(Translation& t, const std::string& split, bool asks_hub = false) {
  return find_dataset_files({.source = t["dataset_name"].text(),
                             .name = one_of(t, {"dataset_config_name", "dataset_config"}).text(),
                             .split = split,
                             .asks_hub = asks_hub});
}

void set_split(Translation& t, const std::string& key, const DatasetFiles& found) {
  const Entry name = t["dataset_name"];
  if (found.obstacle != DatasetFiles::Obstacle::kNone) return supply_file(t, key, name, found.problem);
  t.set(key, Yaml::list({found.files.begin(), found.files.end()}), name);
  if (!found.slice.empty()) t.set(key + "_rows", found.slice, name);
}

// With no set for validation, run_clm.py takes the start of the training rows, whether or not it evaluates.
void split_off_validation(Translation& t, const Yaml& files, bool evaluates) {
  const Entry percentage = t["validation_split_percentage"];
  const int64_t percent = percentage.integer(5, 0);
  if (percent == 0) return;
  t.set("data.train_rows", fmt::format("{}%:", percent), percentage);
  if (!evaluates || t.override_of("data.eval")) return;
  const auto replaced = t.override_of("data.train");
  t.set("data.eval", replaced ? Yaml(absolute_path(*replaced)) : files, percentage);
  t.set("data.eval_rows", fmt::format(":{}%", percent), percentage);
}

void translate_named_set(Translation& t, const DataUse& use) {
  for (const Entry& idle : {training_source(t), evaluation_source(t)}) idle.has_no_effect();
  const bool is_language_modeling = use.script == Script::kLanguageModeling;
  const DatasetFiles train = files_of_split(t, t["dataset_train_split"].text("train"));
  // Which rows run_clm.py trains on depends on whether there is a split for validation.
  const bool asks_hub = is_language_modeling && !t.override_of("data.train");
  const DatasetFiles eval =
      files_of_split(t, t["dataset_test_split"].text(is_language_modeling ? "validation" : "test"), asks_hub);
  set_split(t, "data.train", asks_hub && eval.obstacle == DatasetFiles::Obstacle::kUnknown ? eval : train);
  const bool has_train_only =
      train.obstacle == DatasetFiles::Obstacle::kNone && eval.obstacle == DatasetFiles::Obstacle::kAbsent;
  if (is_language_modeling && has_train_only) {
    split_off_validation(t, Yaml::list({train.files.begin(), train.files.end()}), use.evaluates);
  } else {
    t["validation_split_percentage"].has_no_effect();
    if (use.evaluates) set_split(t, "data.eval", eval);
  }
}

void translate_files(Translation& t, const DataUse& use) {
  const Entry train = training_source(t);
  const Entry eval = evaluation_source(t);
  if (train) {
    set_file(t, "data.train", train);
  } else {
    t.cannot_run(t["data_path"], "it is not set, nor is --train_file", "add one to the flags, or add data.train=FILE",
                 "data.train");
  }
  if (eval && use.evaluates) {
    set_file(t, "data.eval", eval);
  } else {
    eval.has_no_effect();
  }
  if (use.script == Script::kLanguageModeling && train && !eval) {
    split_off_validation(t, absolute_path(train.text()), use.evaluates);
  } else {
    t["validation_split_percentage"].has_no_effect();
  }
}

void translate_alpaca(Translation& t, bool has_adapters) {
  const Entry length = length_flag(t);
  t.set("data.max_length", length.integer(512, 1), length);
  t.set("model.extrapolate", true, "Transformers does not hold a sample to the model's positions");
  t.set("data.template.row", kAlpacaRow, "the columns that the script reads");
  t.set("data.alpaca", "stanford", "the script's prompt");
  t.set("data.pair_format", "raw", "the script uses no chat template");
  t.set("data.pair_tokens", "together", "the script tokenises prompt and response as one text");
  t.set("data.special_tokens", "always", "as the tokenizer adds them");
  t.set("data.long_samples", "truncate", "as the script does");
  // Scripts for adapters pad with a token that exists, since a new row would not train.
  if (!has_adapters) t.set("model.pad_token", "[PAD]", "the script adds one if the tokenizer has none");
  t.differs(
      "the flags are those of Stanford Alpaca's script, so rows are prompted and tokenised as it does; "
      "`trireme data` shows them");
}

void translate_language_modeling(Translation& t) {
  const bool by_line = t["line_by_line"].flag();
  const bool keeps_breaks =
      t["keep_linebreaks"].flag(!sets_any(t.document(), {"max_seq_length", "mlm_probability", "line_by_line"}));
  t.set("data.columns.text", "text", "the column that the script reads");
  t.set("data.text_unit", keeps_breaks && !by_line ? "raw_line" : "line", t["keep_linebreaks"]);
  t.set("data.special_tokens", "always", "as the tokenizer adds them");
  t.set("data.eos", "none", "the script adds none");
  if (by_line) {
    t.set("data.long_samples", "truncate", t["line_by_line"]);
  } else {
    t.set("data.join_rows", kRowsAtOnce, "the script joins rows, cuts them into blocks and drops the rest");
  }
  if (const Entry rate = t["mlm_probability"]) t.set("data.mask_rate", rate.number(), rate);
  t.differs(
      "the flags are those of run_clm.py or run_mlm.py, so rows are tokenised as those do; `trireme data` "
      "shows them");
  if (const Entry length = length_flag(t)) {
    t.set("data.max_length", length.integer(1, 1), length);
  } else {
    t.differs(
        "with no --block_size, a block has 2,048 tokens or as many as the model allows; the script asks the "
        "tokenizer, and takes 1,024 if that allows more than the model");
  }
}

// TRL cuts a preference for DPO, drops one that is too long for a reward model, and leaves GRPO's prompts whole.
void translate_limit(Translation& t, Objective objective) {
  const Entry length = length_flag(t);
  t.set("data.max_length", length ? Yaml(length.integer(1, 1)) : Yaml("model"), length);
  if (length) t.set("model.extrapolate", true, "Transformers does not hold a sample to the model's positions");
  t.set("data.long_samples", objective == Objective::kReward || objective == Objective::kGrpo ? "drop" : "truncate",
        "as the script does");
  if (const Entry eos = t["eos_token"]) t.set("data.eos", eos.text(), eos);
}

// Returns the length of a packed row, or 0.
int64_t translate_other(Translation& t) {
  const Entry length = length_flag(t);
  if (length) {
    t.set("data.max_length", length.integer(1, 1), length);
    t.set("model.extrapolate", true, "Transformers does not hold a sample to the model's positions");
  }
  t.set("data.long_samples", "truncate_rows", "as TRL does");
  if (const Entry column = t["dataset_text_field"]; column.text("text") != "text")
    t.set("data.columns.text", column.text(), column);
  if (const Entry eos = t["eos_token"]) t.set("data.eos", eos.text(), eos);
  if (const Entry only = one_of(t, {"assistant_only_loss", "completion_only_loss"}); !only.flag(true))
    t.set("data.targets.prompts", "all", only);
  t.differs(
      "the script is not known by its flags, so rows become tokens in Trireme's own way, with loss on responses "
      "and assistants' turns only; `trireme data` shows them");
  if (!t["packing"].flag()) return 0;
  if (!length) t.set("data.max_length", 1024, t["packing"], "TRL's default");
  return length.integer(1024, 1);
}

}  // namespace

Script script_of(const Node& flags, Objective objective) {
  const bool imitates = objective == Objective::kImitation;
  if (imitates && sets_any(flags, {"data_path"})) return Script::kAlpaca;
  if (sets_any(flags, {"stage", "finetuning_type", "template"}) ||
      (sets_any(flags, {"dataset_dir"}) && sets_any(flags, {"dataset"})))
    return Script::kLlamaFactory;
  if (!imitates) return Script::kOther;
  if (sets_any(flags, {"block_size", "line_by_line", "mlm_probability", "keep_linebreaks"}))
    return Script::kLanguageModeling;
  if (sets_any(flags, {"max_length"}) || has_trl_flags(flags)) return Script::kOther;
  if (sets_any(flags, {"model_max_length"})) return Script::kAlpaca;
  return sets_any(flags, {"train_file", "dataset_name"}) ? Script::kLanguageModeling : Script::kOther;
}

int64_t translate_data(Translation& t, const DataUse& use) {
  t.set("data.ignore", "extras", "the script heeds no other field");
  // LLaMA-Factory's --max_samples counts rows, and not samples.
  const Entry limit =
      use.script == Script::kLlamaFactory ? t["max_train_samples"] : one_of(t, {"max_train_samples", "max_samples"});
  if (limit) t.set("data.train_samples", limit.integer(1, 1), limit);
  if (const Entry most = t["max_eval_samples"]) t.set("data.eval_samples", most.integer(1, 1), most);
  if (use.script == Script::kLlamaFactory) return translate_llama_factory_data(t, use);

  if (t["dataset_name"]) {
    translate_named_set(t, use);
  } else {
    translate_files(t, use);
  }
  if (use.objective != Objective::kImitation) {
    translate_limit(t, use.objective);
    return 0;
  }
  if (use.script == Script::kOther) return translate_other(t);
  if (use.script == Script::kAlpaca) {
    translate_alpaca(t, use.has_adapters);
  } else {
    translate_language_modeling(t);
  }
  return 0;
}

}  // namespace trireme::import::trainer
