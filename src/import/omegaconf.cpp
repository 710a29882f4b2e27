#include "import/omegaconf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/wording.h"

namespace trireme::import {
namespace {

using Kind = Node::Kind;

constexpr size_t kDeepestInterpolation = 32;  // of paths, and of references to references
constexpr int64_t kMostResolvedBytes = 16 << 20;

// "a[0].b" is "a.0.b".
Path path_of(std::string_view text) {
  std::string dotted(text);
  std::ranges::replace(dotted, '[', '.');
  std::erase(dotted, ']');
  return parts_of(dotted);
}

void merge(Node& into, Node value) {
  if (into.kind != Kind::kMap || value.kind != Kind::kMap) {
    value.name = into.name;
    into = std::move(value);
    return;
  }
  for (Node& child : value.children) {
    Node* old = into.find(child.name);
    old != nullptr ? merge(*old, std::move(child)) : void(into.put(std::move(child)));
  }
}

class Interpolator {
 public:
  Interpolator(Node& root, std::vector<Problem>& problems) : root_(root), problems_(problems) {}

  void resolve(Node& node, Path path) {
    if (path.size() > kDeepestInterpolation) throw too_large(node);
    for (size_t i = 0; i < node.children.size(); ++i) {
      path.push_back(node.kind == Kind::kMap ? node.children[i].name : std::to_string(i));
      resolve(node.children[i], path);
      path.pop_back();
    }
    if (node.kind != Kind::kScalar || node.text.find("${") == std::string::npos || done_.contains(&node)) return;
    if (open_.size() > kDeepestInterpolation || !open_.insert(&node).second)
      throw Unresolved{"it refers to itself", "break the cycle"};
    Node value;
    try {
      value = expand(node.text, path);
    } catch (const Unresolved& failure) {
      problems_.push_back({node.origin, fmt::format("{}", fmt::join(path, ".")), failure.text, failure.remedy});
    }
    open_.erase(&node);
    value.name = node.name;
    value.origin = node.origin;
    node = std::move(value);
    finish(node, path.size());
  }

  std::vector<std::string> referred() const { return {referred_.begin(), referred_.end()}; }

 private:
  struct Unresolved {
    std::string text;
    std::string remedy;
  };

  static InputError too_large(const Node& node) {
    return {node.origin, "with its references written out, the job is too large or too deep", "use fewer of them"};
  }

  // What was put in is not read again, or an escaped ${ would be.
  void finish(const Node& node, size_t depth) {
    done_.insert(&node);
    bytes_ += static_cast<int64_t>(sizeof node + node.name.size() + node.text.size());
    if (bytes_ > kMostResolvedBytes || depth > kDeepestInterpolation) throw too_large(node);
    for (const Node& child : node.children) finish(child, depth + 1);
  }

  // A reference that stands alone keeps its value's type. Inner references are replaced first.
  Node expand(const std::string& text, const Path& from) {
    std::vector<std::string> levels(1);
    for (size_t at = 0; at < text.size(); ++at) {
      if (text.compare(at, 3, "\\${") == 0) {
        levels.back() += "${";
        at += 2;
      } else if (text.compare(at, 2, "${") == 0) {
        levels.emplace_back();
        ++at;
      } else if (text[at] == '}' && levels.size() > 1) {
        Node value = look_up(levels.back(), from);
        levels.pop_back();
        if (levels.size() == 1 && levels[0].empty() && at + 1 == text.size()) return value;
        levels.back() += value.kind == Kind::kScalar ? value.text : (value.kind == Kind::kNull ? "None" : value.json());
        if (std::ssize(levels.back()) > kMostResolvedBytes) throw too_large(value);
      } else {
        levels.back() += text[at];
      }
    }
    if (levels.size() > 1) throw Unresolved{fmt::format("'{}' never closes its ${{", shorten(text)), "add the }"};
    return {.kind = Kind::kScalar, .text = levels[0], .quoted = true};
  }

  static Node from_resolver(const std::string& call) {
    const size_t colon = call.find(':');
    if (call.substr(0, colon) != "oc.env" && call.substr(0, colon) != "env")
      throw Unresolved{fmt::format("${{{}}} calls a Python resolver", shorten(call)), "write its value in its place"};
    const size_t comma = std::min(call.find(','), call.size());
    const std::string name = call.substr(colon + 1, comma - colon - 1);
    if (const auto value = environment_variable(name.c_str())) return {.kind = Kind::kScalar, .text = *value};
    if (comma < call.size()) return parse_value(call.substr(comma + 1), "");
    throw Unresolved{fmt::format("the environment variable {} is not set", shorten(name)), "set it"};
  }

  Node look_up(std::string reference, const Path& from) {
    std::erase(reference, ' ');
    if (reference.find(':') != std::string::npos) return from_resolver(reference);
    const size_t dots = std::min(reference.find_first_not_of('.'), reference.size());
    Path path(from.begin(),
              from.begin() + static_cast<int64_t>(dots > 0 && dots <= from.size() ? from.size() - dots : 0));
    for (const std::string& part : path_of(reference.substr(dots))) path.push_back(part);

    Node* node = &root_;
    Path walked;
    for (const std::string& part : path) {
      if (node->kind == Kind::kScalar) resolve(*node, walked);  // which may make it a map
      node = node->find(part);
      walked.push_back(part);
      if (node != nullptr) continue;
      throw Unresolved{fmt::format("${{{}}} names no key", shorten(reference)),
                       fmt::format("add it, or give {}=... on the command line", shorten(reference))};
    }
    referred_.insert(path.front());
    resolve(*node, path);
    return *node;
  }

  Node& root_;
  std::vector<Problem>& problems_;
  std::set<const Node*> open_;
  std::set<const Node*> done_;
  std::set<std::string> referred_;
  int64_t bytes_ = 0;
};

}  // namespace

void apply_dotted_override(Node& root, std::string_view assignment) {
  const std::string origin = "command line";
  const bool removes = assignment.starts_with('~');
  const size_t equals = std::min(assignment.find('='), assignment.size());
  const Path path = path_of(assignment.substr(removes ? 1 : 0, equals - (removes ? 1 : 0)));
  if ((!removes && equals == assignment.size()) || std::ranges::count(path, "") > 0 ||
      path.size() > kDeepestInterpolation)
    throw InputError(origin, fmt::format("'{}' is not key=value", shorten(assignment)),
                     "write it as optimizer.lr=1e-4");

  Node* parent = &root;
  Node* node = &root;
  for (const std::string& part : path) {
    parent = node;
    node = parent->find(part);
    if (node != nullptr) continue;
    if (removes || parent->kind == Kind::kList) {
      throw InputError(origin, fmt::format("'{}' names no key of the job", shorten(assignment)), "check its spelling");
    }
    node = &parent->put({.name = part, .origin = origin});
  }
  if (removes) {
    parent->children.erase(parent->children.begin() + (node - parent->children.data()));
  } else {
    merge(*node, parse_value(std::string(assignment.substr(equals + 1)), origin));
  }
}

std::vector<std::string> interpolate(Node& root, std::vector<Problem>& problems) {
  Interpolator interpolator(root, problems);
  interpolator.resolve(root, {});
  return interpolator.referred();
}

}  // namespace trireme::import
