#include "import/translation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/wording.h"
#include "store/model_source.h"
#include "store/remote_files.h"

namespace trireme::import {

Yaml::Yaml(std::string_view string) : text(json_string(string)) {}

Yaml::Yaml(double number) : text(fmt::format("{}", number)) {}

Yaml Yaml::verbatim(std::string yaml) {
  Yaml value(std::nullopt);
  value.text = std::move(yaml);
  return value;
}

Yaml Yaml::list(const std::vector<Yaml>& items) {
  std::vector<std::string> parts;
  for (const Yaml& item : items) parts.push_back(item.text);
  return verbatim(fmt::format("[{}]", fmt::join(parts, ", ")));
}

Yaml Yaml::map(const Entries& entries) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : entries) parts.push_back(json_string(name) + ": " + value.text);
  return verbatim(fmt::format("{{{}}}", fmt::join(parts, ", ")));
}

std::string absolute_path(const std::string& path) {
  constexpr std::string_view kOnDisk = "file://";
  std::string plain = path.substr(path.starts_with(kOnDisk) ? kOnDisk.size() : 0);
  if (plain.empty() || is_url(plain)) return plain;
  // Only "." is dropped, since "link/.." is not always the link's own folder.
  fs::path tidy;
  for (const fs::path& part : fs::absolute(expand_home(plain))) {
    if (part != "." && !part.empty()) tidy /= part;
  }
  return tidy.string();
}

std::string folder_or_hub_name(const std::string& name) {
  std::error_code ignored;
  return !fs::exists(name, ignored) && looks_like_hub_name(name) ? name : absolute_path(name);
}

Translation::Translation(const Tool& tool, const Launch& launch, Node document)
    : launch_(launch), document_(std::move(document)), ledger_(tool.rules, tool.spelling) {}

void Translation::assign(Assignment assignment) {
  std::erase_if(assignments_, [&](const Assignment& earlier) { return earlier.key == assignment.key; });
  assignments_.push_back(std::move(assignment));
}

void Translation::set(std::string_view key, const Yaml& value, const Entry& from, std::string_view comment) {
  const std::string source = from.is_given() ? from.key() : "";
  const std::string reason = comment.empty() && source.empty() ? "the default of " + from.key() : std::string(comment);
  assign({std::string(key), value.text, from.origin(), source, reason});
}

void Translation::set(std::string_view key, const Yaml& value, std::string_view comment) {
  assign({std::string(key), value.text, document_.origin, "", std::string(comment)});
}

void Translation::differs(std::string_view notice) {
  if (std::ranges::count(notices_, notice) == 0) notices_.emplace_back(notice);
}

void Translation::asks_for_loggers(std::span<const std::string> names) {
  if (names.empty()) return;
  differs(fmt::format(
      "no logger runs, though the job names {}: the metrics are in the output folder, in metrics.jsonl, report.html "
      "and tensorboard/, from which docs/reports.md shows the way to W&B",
      list_of(names)));
}

void Translation::cannot_run(const Entry& entry, std::string_view problem, std::string_view remedy,
                             std::string_view key) {
  entry.accept();
  if (!override_of(key)) obstacles_.push_back({entry.origin(), entry.key(), std::string(problem), std::string(remedy)});
}

}  // namespace trireme::import
