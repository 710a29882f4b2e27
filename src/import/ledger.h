#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "import/rule_book.h"

namespace trireme::import {

struct Problem {
  std::string origin;  // "job.yaml:12"
  std::string key;     // may be empty
  std::string text;
  std::string remedy;

  std::string sentence() const;
  bool operator==(const Problem&) const = default;
};

// All of them as one error, in the order of their lines.
InputError error_of(std::vector<Problem> problems);

// Accounts for every key of another tool's job, so that none is dropped unseen.
class Ledger {
 public:
  using Spelling = std::function<std::string(const Path&)>;

  // Without a `spelling`, a key is written with dots.
  Ledger(KeyRules rules, Spelling spelling) : rules_(rules), spelling_(std::move(spelling)) {}

  bool knows(const Path& path) const { return rules_.knows(path); }
  std::string spelling_of(const Path& path) const;

  void mark_handled(const Node* node) { handled_.insert(node); }
  void list_as_idle(const std::string& key);
  void add(Problem problem);
  // Judges by the rules all that the importer has not handled.
  void close(const Node& root);

  const std::vector<Problem>& problems() const { return problems_; }
  const std::vector<std::string>& idle_keys() const { return idle_keys_; }

 private:
  void judge(const Node& node, Path& path);
  void judge_children(const Node& node, Path& path);
  bool is_settled(const Node& node) const;

  RuleBook rules_;
  Spelling spelling_;
  std::set<const Node*> handled_;
  std::vector<Problem> problems_;
  std::vector<Problem> unread_;
  std::vector<std::string> idle_keys_;
};

}  // namespace trireme::import
