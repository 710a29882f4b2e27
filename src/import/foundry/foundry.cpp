#include "import/foundry/foundry.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>
#include <utility>

#include "base/wording.h"
#include "import/foundry/sections.h"
#include "import/omegaconf.h"

namespace trireme::import {
namespace {

bool is_training_job(const Node& document) {
  return document.has("train_loader") || (document.has("max_duration") && document.has("global_train_batch_size"));
}

bool is_mcli_job(const Node& document) {
  return !is_training_job(document) && document.has("parameters") && is_training_job(*document.find("parameters"));
}

bool is_foundry(const Node& document, const Launch& launch) {
  return launch.flags.empty() && (is_training_job(document) || is_mcli_job(document));
}

// The shell line that starts the training may carry overrides, after the file's name.
std::vector<std::string> overrides_in(const Node& command, std::vector<Problem>& problems) {
  constexpr std::string_view kFile = "parameters.yaml";
  const size_t file = command.text.rfind(kFile);
  std::string line = file == std::string::npos ? "" : command.text.substr(file + kFile.size());
  for (size_t at = line.find("\\\n"); at != std::string::npos; at = line.find("\\\n", at)) line.erase(at, 2);
  std::vector<std::string> overrides;
  std::istringstream words(line.substr(0, line.find_first_of("\n|&;>#")));
  for (std::string word; words >> word;) {
    if (word.find_first_of("$`'\"\\") != std::string::npos) {
      problems.push_back({command.origin, "command", fmt::format("only a shell can tell what {} is", shorten(word)),
                          "move the override into parameters, or to the command line"});
    } else if (word.find('=') != std::string::npos) {
      overrides.push_back(word);
    }
  }
  return overrides;
}

// The top-level keys that are there to hold an anchor.
std::vector<std::string> anchor_keys(const Node& document, const fs::path& file) {
  const std::string text = "\n" + read_file(file);
  std::vector<std::string> keys;
  for (const Node& entry : document.children) {
    if (text.find("\n" + entry.name + ": &") != std::string::npos) keys.push_back(entry.name);
  }
  return keys;
}

std::vector<std::string> prepare_foundry(Node& document, const Launch& launch, std::vector<Problem>& problems) {
  if (is_mcli_job(document)) {
    const Node whole = std::move(document);
    document = *whole.find("parameters");
    document.origin = whole.origin;
    if (const Node* command = whole.find("command")) {
      for (const std::string& assignment : overrides_in(*command, problems))
        apply_dotted_override(document, assignment);
    }
  }
  std::vector<std::string> variables = prepare_omegaconf(document, launch, problems);
  std::ranges::copy(anchor_keys(document, launch.file), std::back_inserter(variables));
  // As Foundry does, so that each of the two keys has one shape.
  Node* const loader = document.find("eval_loader");
  if (loader != nullptr && loader->kind == Node::Kind::kList && !document.has("eval_loaders"))
    loader->name = "eval_loaders";
  return variables;
}

void translate_foundry(Translation& job) {
  job["variables"].accept();
  job.set("train.seed", job["seed"].integer(17, 0), job["seed"]);
  foundry::translate_model(job);
  foundry::translate_loading(job);
  const foundry::Batch batch = foundry::translate_loaders(job);
  foundry::translate_tokenizer(job);
  foundry::translate_optimization(job, batch);
  foundry::translate_layout(job, batch);
  foundry::translate_saving(job, batch);
  foundry::translate_monitors(job, batch);
}

}  // namespace

Tool foundry_tool() {
  return {.name = "LLM Foundry",
          .rules = foundry::rules(),
          .recognises = is_foundry,
          .prepare = prepare_foundry,
          .translate = translate_foundry};
}

}  // namespace trireme::import
