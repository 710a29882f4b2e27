#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "import/document.h"

namespace trireme::import {

class Ledger;

// A key of the other tool's job, which may be absent. Reading its value counts the key as translated. A value of
// the wrong kind is recorded as a problem and gives the fallback, so that all problems are found in one pass.
class Entry {
 public:
  Entry(Ledger& ledger, const Node* node, std::vector<std::string> path, std::string origin);

  // Takes a name or a dotted path, which the tool's rules must know.
  Entry operator[](std::string_view path) const;
  // A map's entries, or a list's items.
  std::vector<Entry> children() const;

  // Given, and not null.
  explicit operator bool() const { return node_ != nullptr && node_->kind != Node::Kind::kNull; }
  bool is_given() const { return node_ != nullptr; }
  bool is_map() const { return node_ != nullptr && node_->kind == Node::Kind::kMap; }
  bool is_list() const { return node_ != nullptr && node_->kind == Node::Kind::kList; }
  // This one if it has a value, else the other. Both count as read.
  Entry or_else(const Entry& other) const;
  // Records a problem if it has no value.
  const Entry& required(std::string_view remedy = "") const;

  // Absent or null gives the fallback.
  std::string text(std::string_view fallback = "") const;
  bool flag(bool fallback = false) const;
  double number(double fallback = 0) const;
  int64_t integer(int64_t fallback = 0, int64_t least = std::numeric_limits<int64_t>::min()) const;
  // One of `words`, which are apart by spaces.
  std::string choice(std::string_view words, std::string_view fallback = "") const;
  // A list of scalars, or one.
  std::vector<std::string> texts() const;
  // All of it as JSON, on one line.
  std::string json() const;

  // These mark it and all under it as handled.
  void accept() const;
  void has_no_effect() const;
  void refuse(std::string_view problem, std::string_view remedy) const;

  const std::string& name() const { return path_.back(); }
  std::string key() const;  // "train_loader.dataset.split"
  // "job.yaml:12", or for an absent key that of the nearest section.
  const std::string& origin() const { return origin_; }
  // Its value for a message, which does not count as reading it.
  std::string shown() const;
  const Node* node() const { return node_; }

 private:
  const std::string* scalar(std::string_view expected) const;
  void refuse_value(std::string_view expected) const;

  Ledger* ledger_;
  const Node* node_;
  std::vector<std::string> path_;
  std::string origin_;
};

}  // namespace trireme::import
