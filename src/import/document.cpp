#include "import/document.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/wording.h"
#include "job/value.h"
#include "job/yaml_file.h"

namespace trireme::import {
namespace {

// Aliases can make a small file stand for a huge one. These also bound all recursion over a tree.
constexpr int kDeepest = 24;
constexpr int64_t kMostBytes = 16 << 20;

class TreeBuilder {
 public:
  TreeBuilder(std::string origin, bool has_lines) : origin_(std::move(origin)), has_lines_(has_lines) {}

  Node build(const YAML::Node& yaml, int line, int depth) {
    Node node{.origin = has_lines_ ? fmt::format("{}:{}", origin_, line + 1) : origin_};
    bytes_ += static_cast<int64_t>(sizeof node + (yaml.IsScalar() ? yaml.Scalar().size() : 0));
    if (depth > kDeepest || bytes_ > kMostBytes) {
      throw InputError(node.origin,
                       fmt::format("with its aliases written out, the job is over {} or {} levels deep",
                                   format_bytes(kMostBytes), kDeepest),
                       "use fewer aliases");
    }
    if (yaml.IsScalar()) {
      node.kind = Node::Kind::kScalar;
      node.text = yaml.Scalar();
      node.quoted = yaml.Tag() == "!" || yaml.Tag().ends_with(":str");
    } else if (yaml.IsSequence()) {
      node.kind = Node::Kind::kList;
      for (const YAML::Node& item : yaml)
        node.children.push_back(build(item, item.IsNull() ? line : std::max(line, item.Mark().line), depth + 1));
    } else if (yaml.IsMap()) {
      node.kind = Node::Kind::kMap;
      fill_map(node, yaml, depth);
    }
    return node;
  }

 private:
  void fill_map(Node& map, const YAML::Node& yaml, int depth) {
    std::vector<Node> merged;
    for (const auto& entry : yaml) {
      Node child = build(entry.second, entry.first.Mark().line, depth + 1);
      child.name = entry.first.IsScalar() ? entry.first.Scalar() : "?";
      bytes_ += std::ssize(child.name);
      if (child.name == "<<") {
        if (child.kind == Node::Kind::kList) merged.insert(merged.end(), child.children.begin(), child.children.end());
        if (child.kind != Node::Kind::kList) merged.push_back(std::move(child));
      } else if (const Node* first = map.find(child.name)) {
        throw InputError(child.origin,
                         fmt::format("{} is given twice, first at {}", shorten(child.name), first->origin),
                         "keep one of them");
      } else {
        map.children.push_back(std::move(child));
      }
    }
    for (Node& source : merged) {
      if (source.kind != Node::Kind::kMap)
        throw InputError(source.origin, "<< merges something that is not a map", "give it the alias of a map");
      for (Node& child : source.children) {
        if (!map.has(child.name)) map.children.push_back(std::move(child));
      }
    }
  }

  std::string origin_;
  bool has_lines_;
  int64_t bytes_ = 0;
};

}  // namespace

const Node* Node::find(std::string_view entry) const {
  if (kind == Kind::kList) {
    size_t index = 0;
    const auto [end, error] = std::from_chars(entry.data(), entry.data() + entry.size(), index);
    const bool is_index = error == std::errc() && end == entry.data() + entry.size() && index < children.size();
    return is_index ? &children[index] : nullptr;
  }
  const auto found = std::ranges::find(children, entry, &Node::name);
  return found == children.end() ? nullptr : &*found;
}

Node* Node::find(std::string_view entry) { return const_cast<Node*>(std::as_const(*this).find(entry)); }

Node& Node::put(Node child) {
  if (kind != Kind::kMap) *this = {.kind = Kind::kMap, .name = name, .origin = child.origin};
  Node* old = find(child.name);
  return old != nullptr ? *old = std::move(child) : children.emplace_back(std::move(child));
}

std::string Node::json() const {
  if (kind == Kind::kNull) return "null";
  if (kind == Kind::kScalar) {
    if (quoted) return json_string(text);
    if (text == "true" || text == "True") return "true";
    if (text == "false" || text == "False") return "false";
    const auto number = parse_number(text);
    if (!number) return json_string(text);
    const bool is_whole = text.find_first_of(".eE") == std::string::npos;
    return is_whole ? fmt::format("{:.0f}", *number) : json_number(*number);
  }
  std::vector<std::string> parts;
  for (const Node& child : children)
    parts.push_back((kind == Kind::kMap ? json_string(child.name) + ": " : "") + child.json());
  return kind == Kind::kMap ? fmt::format("{{{}}}", fmt::join(parts, ", "))
                            : fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string Node::shown() const { return kind == Kind::kScalar ? "'" + shorten(text, 200) + "'" : shorten(json()); }

Node read_document(const fs::path& file) {
  Node root = TreeBuilder(file.string(), true).build(parse_yaml_file(file), 0, 0);
  root.origin = file.string();
  return root;
}

Node parse_value(const std::string& yaml, const std::string& origin) {
  try {
    return TreeBuilder(origin, false).build(YAML::Load(yaml), 0, 0);
  } catch (const YAML::Exception&) {
    return {.kind = Node::Kind::kScalar, .origin = origin, .text = yaml, .quoted = true};
  }
}

std::vector<std::string> parts_of(std::string_view path) {
  std::vector<std::string> parts(1);
  for (const char c : path) {
    if (c == '.') parts.emplace_back();
    if (c != '.') parts.back() += c;
  }
  return parts;
}

}  // namespace trireme::import
