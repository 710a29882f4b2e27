#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trireme::import {

// Another tool's file or flags, as a tree that remembers where each value came from.
struct Node {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string name;    // within a map
  std::string origin;  // "job.yaml:12" or "command line"
  std::string text;
  bool quoted = false;  // and so a string, whatever it looks like
  std::vector<Node> children;

  // A map's entry, or a list's item by its number.
  const Node* find(std::string_view entry) const;
  Node* find(std::string_view entry);
  bool has(std::string_view entry) const { return find(entry) != nullptr; }
  // Makes this a map if it is not one, and replaces or appends the entry of `child`'s name.
  Node& put(Node child);

  // YAML on one line, which is also JSON.
  std::string json() const;
  // For a message.
  std::string shown() const;
};

// YAML or JSON, with aliases and `<<` merges written out. Any fault is an InputError with its line.
Node read_document(const fs::path& file);
// One value in YAML, as an override gives it. What is not valid YAML is a string.
Node parse_value(const std::string& yaml, const std::string& origin);

// "a.b" gives {"a", "b"}.
std::vector<std::string> parts_of(std::string_view path);

}  // namespace trireme::import
