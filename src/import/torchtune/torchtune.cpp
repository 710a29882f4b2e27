#include "import/torchtune/torchtune.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "import/torchtune/sections.h"
#include "job/schema.h"

namespace trireme::import {
namespace torchtune {
namespace {

constexpr std::string_view kComponent = "_component_";

bool has_component(const Node* section) { return section != nullptr && section->has(kComponent); }

bool recognises(const Node& document, const Launch& /*launch*/) {
  constexpr std::array kSections = {"model", "tokenizer", "checkpointer", "dataset", "optimizer"};
  return std::ranges::any_of(kSections, [&](const char* name) { return has_component(document.find(name)); });
}

// As `tune run` reads them: `optimizer=X` replaces that section's component, and None is null.
std::vector<std::string> prepare(Node& document, const Launch& launch, std::vector<Problem>& problems) {
  Launch plain = launch;
  for (std::string& assignment : plain.overrides) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos || assignment.starts_with('~')) continue;
    const std::string key = assignment.substr(0, equals);
    if (assignment.substr(equals + 1) == "None") {
      assignment = key + "=null";
    } else if (has_component(document.find(key)) && assignment.find_first_of("{[") == std::string::npos) {
      assignment.insert(equals, fmt::format(".{}", kComponent));
    }
  }
  return prepare_omegaconf(document, plain, problems);
}

// The recipes ignore unknown top-level keys, which must not hide a slip such as `data.trian=...`.
void refuse_misspelt_overrides(Translation& t) {
  for (const Entry& section : t.root().children()) {
    const auto is_under_it = [&](const Key& key) { return key.name.starts_with(section.name() + "."); };
    if (section.origin() != "command line" || !section.is_map() || std::ranges::none_of(job_keys(), is_under_it))
      continue;
    if (section.name() == "model" || section.name() == "optimizer") continue;
    for (const Entry& entry : section.children())
      entry.refuse("neither torchtune nor Trireme has this key", "check its spelling in docs/job-file.md");
    section.accept();
  }
}

void translate(Translation& t) {
  if (!t["optimizer"] && !t["epochs"]) {
    for (const Entry& entry : t.root().children()) entry.accept();
    return t["optimizer"].refuse("it is not set, so this is not the config of a training recipe",
                                 "for generation and evaluation, use `trireme generate` and `trireme eval`");
  }
  refuse_misspelt_overrides(t);
  translate_model(t);
  translate_training(t, translate_data(t));
  translate_run(t);
}

}  // namespace

Component::Component(const Entry& its_section)
    : section(its_section),
      entry(section[kComponent]),
      path(section.required() && section.is_map() ? entry.required().text() : ""),
      name(path.substr(path.rfind('.') + 1)) {}

void Component::refuse(std::string_view reason, std::string_view remedy) const {
  if (!path.empty()) entry.refuse(fmt::format("{} is refused: {}", entry.shown(), reason), remedy);
  section.accept();
}

bool is_of_release_0_2(Translation& t) { return t["checkpointer._component_"].text().starts_with("torchtune.utils."); }

bool is_dpo(Translation& t) {
  const std::string loss = t["loss._component_"].text();
  return loss.starts_with("torchtune.") && loss.ends_with(".DPOLoss");
}

}  // namespace torchtune

Tool torchtune_tool() {
  return {.name = "torchtune",
          .rules = torchtune::rules(),
          .recognises = torchtune::recognises,
          .prepare = torchtune::prepare,
          .translate = torchtune::translate};
}

}  // namespace trireme::import
