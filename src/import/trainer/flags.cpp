#include "import/trainer/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/wording.h"

namespace trireme::import::trainer {
namespace {

constexpr const char* kOrigin = "command line";

struct Flag {
  std::string name;
  std::vector<std::string> values;
};

Node scalar(std::string text) {
  if (text == "None") return {.origin = kOrigin};
  return {.kind = Node::Kind::kScalar, .origin = kOrigin, .text = std::move(text)};
}

// A flag with no value is true, but for these, where it is what an unset variable of the shell leaves.
bool names_a_place(std::string_view name) {
  constexpr std::array kEndings = {"_dir", "_path", "_file", "_name", "_id", "dataset", "template", "deepspeed"};
  return name != "overwrite_output_dir" &&
         std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

std::vector<Flag> split_into_flags(std::span<const std::string> words, std::vector<Problem>& problems) {
  std::vector<Flag> flags;
  bool takes_values = false;
  for (const std::string& word : words) {
    if (word.starts_with("--") && word.size() > 2) {
      const size_t equals = word.find('=');
      takes_values = equals == std::string::npos;
      Flag& flag = flags.emplace_back();
      flag.name = word.substr(0, equals).substr(2);
      std::ranges::replace(flag.name, '-', '_');
      if (!takes_values) flag.values.push_back(word.substr(equals + 1));
    } else if (takes_values) {
      flags.back().values.push_back(word);
    } else {
      problems.push_back({kOrigin, "", fmt::format("'{}' is not a flag, nor the value of one", shorten(word)),
                          "after --, give only what follows the script's name; key=value goes before --"});
    }
  }
  return flags;
}

class FlagReader {
 public:
  FlagReader(std::vector<std::string> names, std::vector<Problem>& problems)
      : names_(std::move(names)), problems_(problems) {
    std::ranges::sort(names_);
    names_.erase(std::unique(names_.begin(), names_.end()), names_.end());
  }

  std::optional<Node> read(Flag flag) {
    if (!exists(flag.name) && flag.name.starts_with("no_") && exists(flag.name.substr(3))) {
      if (!flag.values.empty()) return refuse(flag, "it takes no value", "remove the value");
      flag = {flag.name.substr(3), {"false"}};
    }
    if (!exists(flag.name)) {
      std::vector<std::string> longer;
      for (const std::string& name : names_) {
        if (name.starts_with(flag.name)) longer.push_back("--" + name);
      }
      if (longer.size() > 1)
        return refuse(flag, "it could be short for " + list_of(longer, "or", 6), "write the flag out");
      if (!longer.empty()) flag.name = longer[0].substr(2);
    }
    if (flag.values.empty() && names_a_place(flag.name))
      return refuse(flag, "it has no value", "give one; a variable of the launch script may be unset");

    Node node = scalar(flag.values.empty() ? "true" : flag.values[0]);
    if (flag.values.size() > 1) {
      node = {.kind = Node::Kind::kList, .origin = kOrigin};
      for (const std::string& value : flag.values) node.children.push_back(scalar(value));
    }
    node.name = flag.name;
    return node;
  }

 private:
  bool exists(const std::string& name) const { return std::ranges::binary_search(names_, name); }

  std::nullopt_t refuse(const Flag& flag, std::string problem, std::string remedy) {
    problems_.push_back({kOrigin, "--" + flag.name, std::move(problem), std::move(remedy)});
    return std::nullopt;
  }

  std::vector<std::string> names_;
  std::vector<Problem>& problems_;
};

}  // namespace

void read_flags(std::span<const std::string> words, std::vector<std::string> names, Node& arguments,
                std::vector<Problem>& problems) {
  FlagReader reader(std::move(names), problems);
  for (Flag& flag : split_into_flags(words, problems)) {
    if (auto node = reader.read(std::move(flag))) arguments.put(*std::move(node));
  }
}

}  // namespace trireme::import::trainer
