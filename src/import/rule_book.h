#pragma once

#include <string>
#include <vector>

#include "import/document.h"
#include "import/rules.h"

namespace trireme::import {

using Path = std::vector<std::string>;

// Looks paths up in a tool's rules.
class RuleBook {
 public:
  explicit RuleBook(KeyRules rules);

  // The rule that names exactly this path.
  const KeyRule* rule_for(const Path& path) const;
  // The names that rules have directly under it.
  std::vector<std::string> names_under(const Path& path) const;
  // Whether a rule names it, covers it, or names something under it.
  bool knows(const Path& path) const;

 private:
  struct Pattern {
    Path parts;
    const KeyRule* rule;

    bool starts_like(const Path& path) const;
  };

  std::vector<Pattern> patterns_;
};

bool is_harmless(const KeyRule& rule, const Node& value);

// A Markdown table for each fate.
std::string rules_as_markdown(KeyRules rules);

}  // namespace trireme::import
