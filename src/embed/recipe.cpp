#include "embed/recipe.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"

namespace trireme {
namespace {

using Pooled = EncodingSettings::Pooled;

// An empty object for a file that the model does not have.
Json settings_in(Inputs& inputs, const std::string& name) {
  const std::optional<fs::path> path = inputs.origin()->find(name);
  return path ? Json::read(*path, "correct the file") : Json::parse("{}", name, "");
}

// Older files have a flag for each mode, and newer ones name it.
Pooled pooling_in(const Json& config) {
  const Json named = config["pooling_mode"];
  std::vector<std::string> modes;
  if (named.is_string()) modes.push_back(named.string());
  for (const Json& mode : named.is_array() ? named.items() : std::vector<Json>()) modes.push_back(mode.string());
  constexpr std::string_view kFlag = "pooling_mode_";
  for (const std::string& key : config.keys()) {
    if (!named && key.starts_with(kFlag) && config[key].boolean_or(false)) modes.push_back(key.substr(kFlag.size()));
  }
  const std::string all = list_of(modes);
  if (all == "cls" || all == "cls_token") return Pooled::kFirst;
  if (all == "mean" || all == "mean_tokens") return Pooled::kAll;
  if (all == "lasttoken") return Pooled::kLast;
  config.fail(
      fmt::format("the model pools by {}, which is not computed here", modes.empty() ? "nothing" : printable(all)),
      "choose first, mean or last with --pooling");
}

void refuse_other_texts(const Job& job, Inputs& inputs, const Json& transformer) {
  if (!job.data.templates.text.empty() || !job.data.templates.row.empty()) return;
  const Json model = settings_in(inputs, "config_sentence_transformers.json");
  const Json name = model["default_prompt_name"];
  if (const std::string prompt = name ? model["prompts"][name.string()].string_or("") : ""; !prompt.empty()) {
    name.fail(fmt::format("the model puts '{}' before each text", printable(shorten(prompt, 200))),
              "do so with data.template.text='PROMPT{text}', or leave it out with data.template.text='{text}'");
  }
  if (transformer["do_lower_case"].boolean_or(false)) {
    transformer["do_lower_case"].fail("the model wants its texts in lower case",
                                      R"(add data.template.row="{{ dict(row, text=row.text | lower) | tojson }}")");
  }
}

}  // namespace

EmbeddingRecipe choose_recipe(const Job& job, Inputs& inputs, std::optional<Pooled> pooling) {
  constexpr int64_t kUsualLimit = 8192;
  const Architecture& architecture = inputs.architecture();
  EmbeddingRecipe recipe{};
  const Json modules = settings_in(inputs, "modules.json");
  for (const Json& module : modules.is_array() ? modules.items() : std::vector<Json>()) {
    const std::string& type = module["type"].string();
    if (type.ends_with(".Pooling")) {
      if (!pooling) pooling = pooling_in(settings_in(inputs, module["path"].string() + "/config.json"));
    } else if (type.ends_with(".Normalize")) {
      recipe.normalises = true;
    } else if (!type.ends_with(".Transformer")) {
      module["type"].fail(fmt::format("the module {} is not computed here", module["type"].shown()),
                          "for the vectors before it, remove it from a copy of the model's folder");
    }
  }
  recipe.pooling = pooling.value_or(architecture.head.fills_masks ? Pooled::kAll : Pooled::kLast);

  const Json transformer = settings_in(inputs, "sentence_bert_config.json");
  refuse_other_texts(job, inputs, transformer);
  // Newer files leave the limit to the tokenizer, whose own may be a number too large to mean anything.
  const double of_tokenizer =
      modules.is_array() ? settings_in(inputs, "tokenizer_config.json")["model_max_length"].number_or(0) : 0;
  const int64_t usual =
      of_tokenizer >= 1 && of_tokenizer < kUsualLimit ? static_cast<int64_t>(of_tokenizer) : kUsualLimit;
  recipe.max_length = job.data.max_length ? inputs.max_length()
                                          : std::clamp<int64_t>(transformer["max_seq_length"].integer_or(usual), 1,
                                                                architecture.max_positions);
  return recipe;
}

}  // namespace trireme
