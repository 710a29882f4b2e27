#include "import/rule_book.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/strings.h"
#include "base/wording.h"
#include "job/value.h"

namespace trireme::import {
namespace {

std::vector<std::string> without_braces(std::string_view keys) {
  const std::vector<std::string_view> words = split(keys, " ");
  std::vector<std::string> open(words.begin(), words.end());
  std::vector<std::string> plain;
  for (size_t i = 0; i < open.size(); ++i) {
    const std::string key = open[i];
    const size_t first = key.find('{');
    const size_t last = key.find('}');
    if (first == std::string::npos) {
      plain.push_back(key);
      continue;
    }
    for (const std::string_view choice : split(std::string_view(key).substr(first + 1, last - first - 1), ","))
      open.push_back(key.substr(0, first) + std::string(choice) + key.substr(last + 1));
  }
  return plain;
}

std::string as_code(std::string_view words) { return fmt::format("`{}`", fmt::join(split(words, " "), "`, `")); }

}  // namespace

RuleBook::RuleBook(KeyRules rules) {
  for (const KeyRule& rule : rules) {
    for (const std::string& key : without_braces(rule.keys)) patterns_.push_back({parts_of(key), &rule});
  }
}

bool RuleBook::Pattern::starts_like(const Path& path) const {
  return path.size() <= parts.size() &&
         std::equal(path.begin(), path.end(), parts.begin(),
                    [](const std::string& name, const std::string& part) { return part == "*" || part == name; });
}

const KeyRule* RuleBook::rule_for(const Path& path) const {
  const auto found = std::ranges::find_if(
      patterns_, [&](const Pattern& each) { return each.parts.size() == path.size() && each.starts_like(path); });
  return found == patterns_.end() ? nullptr : found->rule;
}

std::vector<std::string> RuleBook::names_under(const Path& path) const {
  std::vector<std::string> names;
  for (const Pattern& each : patterns_) {
    if (each.parts.size() > path.size() && each.starts_like(path)) names.push_back(each.parts[path.size()]);
  }
  return names;
}

bool RuleBook::knows(const Path& path) const {
  Path known;
  for (const std::string& name : path) {
    if (names_under(known).empty()) break;
    known.push_back(name);
  }
  return rule_for(known) != nullptr || !names_under(known).empty();
}

bool is_harmless(const KeyRule& rule, const Node& value) {
  if (value.kind != Node::Kind::kScalar) return value.children.empty();
  const auto number = parse_number(value.text);
  return value.text.empty() || std::ranges::any_of(split(rule.harmless, " "), [&](std::string_view word) {
           return lower_case(word) == lower_case(value.text) || (number && number == parse_number(word));
         });
}

std::string rules_as_markdown(KeyRules rules) {
  constexpr std::array kHeaders = {"| Translated | To |", "| No effect | Because |", "| Refused | Because |"};
  std::string text;
  for (size_t fate = 0; fate < kHeaders.size(); ++fate) {
    text += fmt::format("{}{}\n|---|---|\n", fate > 0 ? "\n" : "", kHeaders[fate]);
    for (const KeyRule& rule : rules) {
      if (static_cast<size_t>(rule.fate) != fate) continue;
      const std::string unless = rule.harmless.empty() ? "" : ", unless " + as_code(rule.harmless);
      text += fmt::format("| {}{} | {} |\n", as_code(rule.keys), unless, rule.note);
    }
  }
  return text;
}

}  // namespace trireme::import
