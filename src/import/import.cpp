#include "import/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/wording.h"
#include "job/job_file.h"

namespace trireme::import {
namespace {

constexpr std::string_view kOwnPrefix = "trireme.";

bool is_in(const Node& document, const Path& path) {
  const Node* node = &document;
  for (const std::string& part : path) node = node != nullptr ? node->find(part) : nullptr;
  return node != nullptr;
}

// Takes those in Trireme's keys out of `launch`. A key that both have is the tool's.
std::vector<std::string> take_own_overrides(Launch& launch, const Tool& tool, const Node& document) {
  const RuleBook rules(tool.rules);
  std::vector<std::string> own;
  for (std::string& assignment : std::exchange(launch.overrides, {})) {
    const std::string key = assignment.substr(0, assignment.find('='));
    const KeyRule* rule = rules.rule_for(parts_of(key));
    // A wildcard that takes any key must not take ours.
    const bool is_theirs =
        is_in(document, parts_of(key)) || (rule != nullptr && rule->keys.find('*') == std::string::npos);
    if (key.starts_with(kOwnPrefix)) {
      own.push_back(assignment.substr(kOwnPrefix.size()));
    } else {
      (is_job_key(key) && !is_theirs ? own : launch.overrides).push_back(std::move(assignment));
    }
  }
  return own;
}

// Its `learning_rate` and `num_epochs` would have it taken for the Trainer's arguments, and refused key by key.
void refuse_axolotl(const Node& document, const Launch& launch) {
  const bool is_axolotl = document.has("base_model") && (document.has("datasets") || document.has("sequence_len") ||
                                                         document.has("pretraining_dataset"));
  if (!is_axolotl) return;
  throw InputError(launch.file.string(), "this is an axolotl config, and those are not translated",
                   "write a Trireme job, as docs/job-file.md describes: base_model is model.source, datasets is "
                   "data.train, sequence_len is data.max_length and adapter is model.lora");
}

template <class Action>
void collect_failure(Ledger& ledger, const std::string& source, const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    // Its text starts with the place.
    const std::string text = error.what();
    const size_t end = std::min(text.find(": "), text.size());
    ledger.add({text.substr(0, end), source, text.substr(std::min(end + 2, text.size())), error.remedy()});
  }
}

Job make_job(Translation& translation, std::span<const std::string> own_overrides) {
  Ledger& ledger = translation.ledger();
  const bool is_whole = ledger.problems().empty();
  Job job{.file = translation.document().origin};
  for (const Assignment& each : translation.assignments()) {
    const auto same_line = [&](const Problem& problem) { return problem.key == each.source; };
    const bool may_be_a_stand_in =
        !is_whole && (each.source.empty() || std::ranges::any_of(ledger.problems(), same_line));
    if (!may_be_a_stand_in)
      collect_failure(ledger, each.source, [&] { set_key(job, each.key, each.yaml, each.origin); });
  }
  for (const std::string& assignment : own_overrides)
    collect_failure(ledger, "", [&] { apply_override(job, assignment); });
  if (ledger.problems().empty()) collect_failure(ledger, "", [&] { check_job(job); });
  return job;
}

}  // namespace

std::optional<Imported> import_job(const Launch& given, bool must_run) {
  Node document = given.file.empty() ? Node{.origin = "command line"} : read_document(given.file);
  refuse_axolotl(document, given);
  const auto tool = std::ranges::find_if(tools(), [&](const Tool& each) { return each.recognises(document, given); });
  if (tool == tools().end()) return std::nullopt;

  Launch launch = given;
  launch.own_overrides = take_own_overrides(launch, *tool, document);
  std::vector<Problem> problems;
  const std::vector<std::string> variables = tool->prepare(document, launch, problems);
  Translation translation(*tool, launch, std::move(document));
  Ledger& ledger = translation.ledger();
  for (Problem& problem : problems) ledger.add(std::move(problem));
  for (const std::string& name : variables) {
    if (!ledger.knows({name})) ledger.mark_handled(translation.document().find(name));
  }
  tool->translate(translation);
  ledger.close(translation.document());
  Job job = make_job(translation, launch.own_overrides);
  if (launch.ranks > 0) set_ranks(job, launch.ranks);

  for (const Problem& obstacle : translation.obstacles()) {
    if (must_run) ledger.add(obstacle);
  }
  if (!ledger.problems().empty()) throw error_of(ledger.problems());
  std::vector<Assignment> assignments = translation.assignments();
  for (const std::string& own : launch.own_overrides)
    std::erase_if(assignments, [&](const Assignment& each) { return own.starts_with(each.key + "="); });
  return Imported{std::string(tool->name), std::move(job),        std::move(assignments),
                  ledger.idle_keys(),      translation.notices(), translation.obstacles()};
}

}  // namespace trireme::import
