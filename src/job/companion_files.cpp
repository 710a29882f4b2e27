#include "job/companion_files.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

namespace trireme {
namespace {

// The file's contents, or nothing if `origin` has no such file.
std::optional<std::string> add_file(ModelOrigin& origin, const std::string& name, SmallFiles& files) {
  const auto known = std::ranges::find(files, name, &TokenizerSource::Entry::name);
  if (known != files.end()) return known->contents;
  const std::optional<fs::path> path = origin.find(name);
  if (!path) return std::nullopt;
  return files.emplace_back(TokenizerSource::Entry{name, read_file(*path)}).contents;
}

bool is_identifier(const std::string& word) {
  return !word.empty() && std::ranges::all_of(word, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

// The x of each `from .x import` and `from . import x`.
std::vector<std::string> relative_imports(std::string code) {
  std::ranges::replace(code, ',', ' ');
  std::vector<std::string> modules;
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string from;
    std::string package;
    std::string import;
    if (!(words >> from >> package >> import) || from != "from" || package[0] != '.' || import != "import") continue;
    if (package != ".") modules.push_back(package.substr(1));
    for (std::string name; package == "." && words >> name;) modules.push_back(name);
  }
  std::erase_if(modules, [](const std::string& module) { return !is_identifier(module); });
  return modules;
}

// An entry is "module.Class", or a list of those. With "repository--" before it, its code is elsewhere.
std::vector<std::string> named_modules(const nlohmann::json& auto_map) {
  std::vector<std::string> modules;
  for (const nlohmann::json& entry : auto_map.flatten()) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    if (const std::string module = name.substr(0, name.rfind('.')); is_identifier(module)) modules.push_back(module);
  }
  return modules;
}

}  // namespace

void add_named_code(ModelOrigin* origin, nlohmann::json& config, SmallFiles& files) {
  if (!config.contains("auto_map")) return;
  std::vector<std::string> modules = named_modules(config["auto_map"]);
  const auto is_there = [&](const std::string& module) { return origin != nullptr && origin->find(module + ".py"); };
  if (!std::ranges::all_of(modules, is_there)) {
    // With a version and no code, an MPT's config would be read with the defaults of Transformers' port.
    for (const char* key : {"auto_map", "transformers_version"}) config.erase(key);
    return;
  }
  std::set<std::string> seen;
  while (!modules.empty()) {
    const std::string module = std::move(modules.back());
    modules.pop_back();
    if (!seen.insert(module).second) continue;
    const std::optional<std::string> code = add_file(*origin, module + ".py", files);
    std::ranges::copy(relative_imports(code.value_or("")), std::back_inserter(modules));
  }
}

void add_embedding_modules(ModelOrigin& origin, SmallFiles& files) {
  const std::optional<std::string> list = add_file(origin, "modules.json", files);
  if (!list) return;
  for (const char* name : {"config_sentence_transformers.json", "sentence_bert_config.json"})
    add_file(origin, name, files);
  for (const Json& module : Json::parse(*list, "modules.json", "correct the file or remove it").items()) {
    const std::string folder = module["path"].string_or("");
    if (folder.empty() || !add_file(origin, folder + "/config.json", files)) continue;
    if (!add_file(origin, folder + "/model.safetensors", files)) add_file(origin, folder + "/pytorch_model.bin", files);
  }
}

void add_processors(ModelOrigin& origin, SmallFiles& files) {
  for (const char* name : {"processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json"})
    add_file(origin, name, files);
}

void add_named_templates(ModelOrigin& origin, SmallFiles& files) {
  if (!origin.find("chat_template.jinja")) return;  // Transformers writes that with them, and a list costs a request
  for (const std::string& name : origin.list("additional_chat_templates")) {
    if (name.ends_with(".jinja")) add_file(origin, name, files);
  }
}

}  // namespace trireme
