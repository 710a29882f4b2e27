#include "export/model_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "export/prompting.h"
#include "job/companion_files.h"
#include "job/export_form.h"
#include "text/pinned_eos.h"

namespace trireme {
namespace {

// Transformers has no such family, so its export brings the code to load it.
constexpr std::string_view kLife2vecModule =
#include "modeling_life2vec.py.inc"
    ;

nlohmann::json config_that_stops_at(const std::string& text, const fs::path& path, std::span<const int32_t> ends) {
  const Json source = Json::parse(without_byte_order_mark(text, path), path.string(), "correct the file");
  nlohmann::json config = source.raw();
  std::vector<int32_t> ids = read_eos_ids(source);
  for (const int32_t end : ends) {
    if (std::ranges::count(ids, end) > 0) continue;
    log::info("the exported {} will list {}, which ends the samples, in eos_token_id", path.filename().string(), end);
    ids.insert(ids.begin(), end);
    config["eos_token_id"] = ids.size() == 1 ? nlohmann::json(end) : nlohmann::json(ids);
  }
  return config;
}

// The last goes first in the configs, for the tools that read only one.
std::vector<int32_t> ids_to_stop_at(Inputs& inputs) {
  std::vector<int32_t> ids;
  if (inputs.config().eos_ids != read_eos_ids(inputs.source_config())) ids = inputs.config().eos_ids;
  const bool generates = inputs.tokenizer_if_used() != nullptr && !inputs.architecture().head.fills_masks &&
                         !inputs.architecture().classifier;
  if (generates && inputs.tokenizer().eos()) ids.push_back(*inputs.tokenizer().eos());
  std::ranges::copy(taught_end_ids(inputs), std::back_inserter(ids));
  return ids;
}

void pin_eos_in_templates(const std::string& trained_eos, SmallFiles& files) {
  for (ModelFiles::Entry& file : files) {
    if (file.name.ends_with(".jinja")) file.contents = with_pinned_eos(file.contents, trained_eos);
    if (file.name != "tokenizer_config.json") continue;
    nlohmann::json config = Json::parse(file.contents, file.name, "correct the file").raw();
    if (!config.contains("chat_template")) continue;
    for (nlohmann::json& entry : config["chat_template"]) {  // a text is a list of itself
      nlohmann::json& text = entry.is_object() ? entry["template"] : entry;
      if (text.is_string()) text = with_pinned_eos(text.get<std::string>(), trained_eos);
    }
    file.contents = config.dump(2) + "\n";
  }
}

void add_tokenizer_code(ModelOrigin* origin, SmallFiles& files) {
  const auto is_config = [](const ModelFiles::Entry& file) { return file.name == "tokenizer_config.json"; };
  const auto found = std::ranges::find_if(files, is_config);
  if (found == files.end() || found->contents.find("\"auto_map\"") == std::string::npos) return;
  nlohmann::json config = Json::parse(found->contents, found->name, "correct the file").raw();
  add_named_code(origin, config, files);
  std::ranges::find_if(files, is_config)->contents = config.dump(2) + "\n";
}

// Transformers pools a decoder's last token that is not the config's pad, so the tokenizer must pad with that one.
void name_pad_token(Inputs& inputs, SmallFiles& files) {
  const int64_t id = inputs.architecture().classifier->pad_id;
  if (id < 0 || inputs.tokenizer_if_used() == nullptr || id >= inputs.tokenizer().size() ||
      inputs.tokenizer().pad() == id)
    return;
  for (ModelFiles::Entry& file : files) {
    if (file.name != "tokenizer_config.json" && file.name != "special_tokens_map.json") continue;
    nlohmann::json config = Json::parse(file.contents, file.name, "correct the file").raw();
    config["pad_token"] = inputs.tokenizer().token_text(static_cast<int32_t>(id));
    file.contents = config.dump(2) + "\n";
  }
}

SmallFiles tokenizer_files(const Job& job, Inputs& inputs) {
  const std::vector<int32_t>& own_eos = inputs.config().eos_ids;
  const std::optional<int32_t> new_eos = new_turn_end(inputs);
  SmallFiles files = inputs.tokenizer_source().files_to_export(
      own_eos.empty() ? std::nullopt : std::optional(own_eos.front()), new_eos);
  add_chat_files(inputs, files);

  ModelOrigin* const origin = job.model.tokenizer.empty() ? inputs.origin() : nullptr;
  add_tokenizer_code(origin, files);
  if (origin != nullptr && job.data.chat_template.empty()) add_named_templates(*origin, files);
  if (const auto old_eos = new_eos ? inputs.tokenizer().eos() : std::nullopt; old_eos && old_eos != new_eos)
    pin_eos_in_templates(inputs.tokenizer().token_text(*old_eos), files);
  return files;
}

}  // namespace

ModelFiles::ModelFiles(const Job& job, Inputs& inputs)
    : others(tokenizer_files(job, inputs)), adapter_base(inputs.config().adapter_base) {
  const std::vector<int32_t> ends = ids_to_stop_at(inputs);
  nlohmann::json model_config = config_that_stops_at(inputs.config().text, inputs.config_file(), ends);
  add_named_code(inputs.origin(), model_config, others);
  config = model_config.dump(2) + "\n";
  if (inputs.architecture().family == "life2vec")
    others.push_back({"modeling_life2vec.py", std::string(kLife2vecModule)});
  if (inputs.architecture().classifier) {
    name_pad_token(inputs, others);
    return;
  }
  if (const auto path = inputs.generation_config_file())
    others.push_back({"generation_config.json", config_that_stops_at(read_file(*path), *path, ends).dump(2) + "\n"});
  if (job.model.pretrained && inputs.origin() != nullptr) add_embedding_modules(*inputs.origin(), others);
  if (inputs.architecture().is_wrapped && inputs.origin() != nullptr) add_processors(*inputs.origin(), others);
}

ModelFiles ModelFiles::of_source(Inputs& inputs) {
  ModelOrigin& origin = *inputs.origin();
  ModelFiles files;
  files.others = inputs.tokenizer_source().files_to_export();
  add_tokenizer_code(&origin, files.others);
  add_named_templates(origin, files.others);
  nlohmann::json config = nlohmann::json::parse(inputs.config().text);
  add_named_code(&origin, config, files.others);
  files.config = config.dump(2) + "\n";
  if (const auto path = inputs.generation_config_file())
    files.others.push_back({"generation_config.json", read_file(*path)});
  add_embedding_modules(origin, files.others);
  if (inputs.architecture().is_wrapped) add_processors(origin, files.others);
  return files;
}

}  // namespace trireme
