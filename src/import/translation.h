#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "import/entry.h"
#include "import/tool.h"

namespace trireme::import {

// A value of a Trireme job, written in YAML. Text is quoted, so that it stays text.
struct Yaml {
  using Entries = std::vector<std::pair<std::string, Yaml>>;

  // NOLINTBEGIN(google-explicit-constructor)
  Yaml(std::string_view string);
  Yaml(const std::string& string) : Yaml(std::string_view(string)) {}
  Yaml(const char* string) : Yaml(std::string_view(string)) {}
  Yaml(double number);
  template <std::integral Whole>
  Yaml(Whole whole) : text(std::same_as<Whole, bool> ? (whole ? "true" : "false") : std::to_string(whole)) {}
  Yaml(std::nullopt_t) : text("null") {}
  // NOLINTEND(google-explicit-constructor)

  static Yaml list(const std::vector<Yaml>& items);
  static Yaml map(const Entries& entries);
  static Yaml verbatim(std::string yaml);

  std::string text;
};

// Where these tools look: a relative path starts at the current folder. A URL stays as it is, but for file://.
std::string absolute_path(const std::string& path);
// The same, but for what is not here and looks like a Hub name.
std::string folder_or_hub_name(const std::string& name);

struct Assignment {
  std::string key;
  std::string yaml;
  std::string origin;
  std::string source;  // the other tool's key, or empty
  std::string comment;
};

// What an importer works on: the other tool's job, and the Trireme job that it is making.
class Translation {
 public:
  // The launch's own overrides are applied after all that is set here.
  Translation(const Tool& tool, const Launch& launch, Node document);

  Entry root() { return {ledger_, &document_, {}, ""}; }
  Entry operator[](std::string_view path) { return root()[path]; }
  const Launch& launch() const { return launch_; }
  std::optional<std::string> override_of(std::string_view key) const { return launch_.override_of(key); }

  // Sets a job key. Errors about it will name `from`, and `import` prints `from` and `comment` beside it.
  void set(std::string_view key, const Yaml& value, const Entry& from, std::string_view comment = "");
  // For what the tool does with no key to say so.
  void set(std::string_view key, const Yaml& value, std::string_view comment);
  // A difference on purpose, or where to find something. It is said once at start-up, as a lower-case clause.
  void differs(std::string_view notice);
  // Tells a job that reports to these, such as wandb, where its metrics are instead.
  void asks_for_loggers(std::span<const std::string> names);
  // Stops training, but not `import` or `plan`, unless the command line gives `key` of Trireme's. That key must be
  // left unset, so that the printed job cannot train on something else.
  void cannot_run(const Entry& entry, std::string_view problem, std::string_view remedy, std::string_view key);

  Ledger& ledger() { return ledger_; }
  const Node& document() const { return document_; }
  const std::vector<Assignment>& assignments() const { return assignments_; }
  const std::vector<std::string>& notices() const { return notices_; }
  const std::vector<Problem>& obstacles() const { return obstacles_; }

 private:
  void assign(Assignment assignment);

  Launch launch_;
  Node document_;
  Ledger ledger_;
  std::vector<Assignment> assignments_;
  std::vector<std::string> notices_;
  std::vector<Problem> obstacles_;
};

}  // namespace trireme::import
