#include <fmt/format.h>

#include <optional>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "import/trainer/llama_factory_formats.h"
#include "import/trainer/sections.h"
#include "import/words.h"

namespace trireme::import::trainer {
namespace {

struct DataSet {
  std::string name;
  std::string file;  // empty if it is not here
  std::string row;
  std::string obstacle;
};

// The data sets that dataset_info.json describes.
class Catalogue {
 public:
  Catalogue(const Entry& folder, bool as_text)
      : folder_(absolute_path(folder.text("data"))), file_(folder_ / "dataset_info.json"), as_text_(as_text) {}

  std::string usual_row() const { return row_template(Json::parse("{}", file_.string(), ""), as_text_); }

  DataSet find(const std::string& name) const {
    std::error_code ignored;
    if (!fs::exists(file_, ignored)) return lacking(name, fmt::format("{} is not here", file_.string()));
    const Json info = Json::read(file_, "change the data set's entry")[name];
    if (!info) return lacking(name, fmt::format("{} does not list it", file_.string()));
    DataSet set{.name = name, .row = row_template(info, as_text_)};
    if (info["file_name"] && !info["hf_hub_url"] && !info["script_url"]) {
      set.file = absolute_path((folder_ / info["file_name"].string()).string());
    } else {
      set.obstacle = fmt::format("'{}' is on a hub, or is loaded by a script", shorten(name));
    }
    return set;
  }

 private:
  DataSet lacking(const std::string& name, std::string_view why) const {
    return {name, "", usual_row(), fmt::format("the files of '{}' are not known: {}", shorten(name), why)};
  }

  fs::path folder_;
  fs::path file_;
  bool as_text_;
};

std::vector<DataSet> sets_named(const Entry& names, const Catalogue& catalogue) {
  std::vector<DataSet> sets;
  for (const std::string& name : words_in(names)) {
    try {
      sets.push_back(catalogue.find(name));
    } catch (const InputError& error) {
      names.refuse(error.what(), error.remedy());
    }
  }
  return sets;
}

// Rows that are read as `usual_row` has it need no template of their own.
void set_files(Translation& t, std::string_view key, const Entry& from, const std::vector<DataSet>& sets,
               const std::string& usual_row) {
  std::vector<Yaml> files;
  Yaml::Entries named;
  bool are_alike = true;
  for (const DataSet& set : sets) {
    if (set.file.empty()) return t.cannot_run(from, set.obstacle, fmt::format("add {}=FILE", key), key);
    files.emplace_back(set.file);
    named.emplace_back(set.name, Yaml::map({{"files", set.file}, {"template", Yaml::map({{"row", set.row}})}}));
    are_alike = are_alike && set.row == usual_row;
  }
  // --max_samples holds for each set, and so they must stay apart.
  if (!sets.empty()) t.set(key, are_alike && sets.size() == 1 ? files[0] : Yaml::map(named), from);
}

void translate_sets(Translation& t, bool as_text, bool evaluates) {
  const Catalogue catalogue(t["dataset_dir"], as_text);
  const Entry train = t["dataset"];
  const Entry eval = t["eval_dataset"];
  const std::vector<DataSet> sets = sets_named(train, catalogue);
  const std::string usual_row = sets.empty() ? catalogue.usual_row() : sets[0].row;
  t.set("data.template.row", usual_row, train, "the columns that LLaMA-Factory reads");
  if (!train) t.cannot_run(train, "it is not set", "add it to the flags, or add data.train=FILE", "data.train");
  set_files(t, "data.train", train, sets, usual_row);
  if (evaluates) {
    set_files(t, "data.eval", eval, sets_named(eval, catalogue), usual_row);
  } else {
    eval.has_no_effect();
  }

  if (const Entry most = t["max_samples"]) {
    const std::string slice = fmt::format(":{}", most.integer(1, 1));
    t.set("data.train_rows", slice, most);
    if (evaluates && eval) t.set("data.eval_rows", slice, most);
  }
  if (const Entry held_out = t["val_size"]; held_out.number() != 0) {
    t.set("data.held_out", held_out.number(), held_out);
    t.differs("--val_size holds out as many samples as it did, but not the same ones");
  }
}

void translate_pretraining(Translation& t) {
  for (const char* idle : {"default_system", "train_on_prompt", "mask_history"}) t[idle].has_no_effect();
  if (const std::string_view end = end_of_text(t["template"].text()); !end.empty())
    t.set("data.eos", end, t["template"]);
  if (!t["packing"].flag(true)) return t.set("data.long_samples", "truncate", t["packing"]);
  t.set("data.bos", "none", t["stage"], "texts are joined with only their EOS between them");
  t.set("data.join_rows", t["preprocessing_batch_size"].integer(1000, 1), t["preprocessing_batch_size"]);
  t.differs("a block keeps its first token, which LLaMA-Factory overwrites with BOS if the tokenizer adds one");
}

void translate_prompting(Translation& t) {
  const Entry name = t["template"];
  Prompting prompting{.trains_on_prompts = t["train_on_prompt"].flag(), .trains_on_history = !t["mask_history"].flag()};
  if (t["default_system"]) prompting.default_system = t["default_system"].text();
  t["preprocessing_batch_size"].has_no_effect();
  t.set("data.long_samples", "truncate", t["cutoff_len"]);
  t.differs("a sample over --cutoff_len is cut on the right, where LLaMA-Factory shortens prompt and response both");

  const auto jinja = chat_template(name.text("empty"), prompting);
  if (name && jinja && !t.override_of("data.chat_template")) return t.set("data.chat_template", *jinja, name);
  if (!jinja) {
    t.cannot_run(name,
                 fmt::format("{} is not among the templates that are translated, which are {}", name.shown(),
                             list_of(template_names())),
                 "add data.chat_template=FOLDER with the model's folder, to use its own", "data.chat_template");
  } else if (!name) {
    t.set("data.chat_fallback", *jinja, name);
  }
  if (prompting.trains_on_prompts) t.set("data.targets.prompts", "all", t["train_on_prompt"]);
  if (!prompting.trains_on_history) t.set("data.targets.responses", "last", t["mask_history"]);
  if (prompting.default_system)
    t["default_system"].refuse("it goes only with a --template that is translated", "put it in the rows, as system");
}

}  // namespace

int64_t translate_llama_factory_data(Translation& t, const DataUse& use) {
  const Entry stage = t["stage"];
  const bool pretrains = stage.text("sft") == "pt";
  if (!is_one_of(stage.text("sft"), {"pt", "sft", "dpo"}))
    stage.refuse(stage.shown() + " is refused: only pt, sft and dpo are translated",
                 "use one of those, or see docs/objectives.md");
  const int64_t length = t["cutoff_len"].integer(2048, 1);
  t.set("data.max_length", length, t["cutoff_len"]);
  t.set("model.extrapolate", true, "Transformers does not hold a sample to the model's positions");
  t.differs(
      "the flags are those of LLaMA-Factory, so rows are prompted and tokenised as it does; `trireme data` "
      "shows them");
  translate_sets(t, pretrains, use.evaluates);
  if (pretrains) {
    translate_pretraining(t);
    return 0;
  }
  translate_prompting(t);
  const bool packs = t["packing"].flag();
  return t["neat_packing"].flag() || packs ? length : 0;
}

}  // namespace trireme::import::trainer
