#include "import/ledger.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/wording.h"

namespace trireme::import {
namespace {

std::pair<std::string, int64_t> file_and_line(const Problem& problem) {
  const size_t colon = std::min(problem.origin.rfind(':'), problem.origin.size());
  const int64_t line = colon < problem.origin.size() ? std::strtoll(&problem.origin[colon + 1], nullptr, 10) : 0;
  return {problem.origin.substr(0, colon), line};
}

}  // namespace

std::string Problem::sentence() const {
  return (origin.empty() ? "" : origin + ": ") + (key.empty() ? "" : shorten(key, 200) + ": ") + text;
}

InputError error_of(std::vector<Problem> problems) {
  if (problems.size() == 1) return {"", problems[0].sentence(), problems[0].remedy};
  std::ranges::stable_sort(problems, {}, file_and_line);
  std::string text = fmt::format("the job has {}", count_of(std::ssize(problems), "problem"));
  for (const Problem& problem : problems)
    text += fmt::format("\n  {}\n    fix: {}", problem.sentence(), problem.remedy);
  return {"", text, "make the changes above; docs/migrating.md says what becomes of each key"};
}

std::string Ledger::spelling_of(const Path& path) const {
  return spelling_ ? spelling_(path) : fmt::format("{}", fmt::join(path, "."));
}

void Ledger::list_as_idle(const std::string& key) {
  if (std::ranges::count(idle_keys_, key) == 0) idle_keys_.push_back(key);
}

void Ledger::add(Problem problem) {
  if (std::ranges::count(problems_, problem) == 0) problems_.push_back(std::move(problem));
}

void Ledger::close(const Node& root) {
  Path path;
  const bool was_whole = problems_.empty();
  judge_children(root, path);
  // An importer that met a problem may have left a section unread for that alone.
  if (was_whole) problems_.insert(problems_.end(), unread_.begin(), unread_.end());
}

bool Ledger::is_settled(const Node& node) const {
  if (handled_.contains(&node) || node.kind == Node::Kind::kNull) return true;
  for (const Node& child : node.children) {
    if (!is_settled(child)) return false;
  }
  return node.kind != Node::Kind::kScalar;
}

void Ledger::judge_children(const Node& node, Path& path) {
  for (size_t i = 0; i < node.children.size(); ++i) {
    path.push_back(node.kind == Node::Kind::kMap ? node.children[i].name : std::to_string(i));
    judge(node.children[i], path);
    path.pop_back();
  }
}

void Ledger::judge(const Node& node, Path& path) {
  if (handled_.contains(&node) || node.kind == Node::Kind::kNull) return;
  const KeyRule* rule = rules_.rule_for(path);
  const bool has_inner_rules = !rules_.names_under(path).empty();
  if (has_inner_rules && node.kind != Node::Kind::kScalar && (rule == nullptr || rule->fate != Fate::kRefused))
    return judge_children(node, path);

  const std::string key = spelling_of(path);
  Path near(path.begin(), path.end() - 1);
  std::vector<std::string> names = rules_.names_under(near);
  if (rule == nullptr && has_inner_rules && std::ranges::count(names, path.back()) > 0) {
    add({node.origin, key, node.shown() + " is not valid", "give keys with values"});
  } else if (rule == nullptr) {
    std::erase_if(names, [&](const std::string& name) {
      Path other = near;
      other.push_back(name);
      const KeyRule* its_rule = rules_.rule_for(other);
      return name == "*" || (its_rule != nullptr && its_rule->fate == Fate::kRefused);
    });
    near.push_back(nearest_name(path.back(), names).value_or(""));
    add({node.origin, key, "this key is not known, so it might change the training",
         near.back().empty() ? "remove it" : fmt::format("remove it; or did you mean {}?", spelling_of(near))});
  } else if (rule->fate == Fate::kNoEffect) {
    list_as_idle(key);
  } else if (rule->fate == Fate::kRefused && !is_harmless(*rule, node)) {
    add({node.origin, key, fmt::format("{} is refused: {}", node.shown(), rule->note),
         rule->remedy.empty() ? "remove it" : std::string(rule->remedy)});
  } else if (rule->fate == Fate::kTranslated && !is_settled(node) && !is_harmless(*rule, node)) {
    unread_.push_back(
        {node.origin, key, node.shown() + " cannot be carried over beside the job's other settings", "remove it"});
  }
}

}  // namespace trireme::import
