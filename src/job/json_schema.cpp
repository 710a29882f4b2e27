#include "job/json_schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/json.h"
#include "job/schema.h"

namespace trireme {
namespace {

std::string schema_of(const Key& key) {
  std::vector<std::string> forms = key.type.forms;
  std::vector<std::string> words;
  for (const std::string& word : key.type.words) words.push_back(word == "null" ? word : json_string(word));
  if (!forms.empty() && !words.empty()) forms.push_back(fmt::format(R"({{"enum": [{}]}})", fmt::join(words, ", ")));
  std::erase(forms, kOnlyWords);
  return fmt::format(R"({{"description": {}{}}})", json_string(describe(key)),
                     forms.empty() ? "" : fmt::format(R"(, "anyOf": [{}])", fmt::join(forms, ", ")));
}

// A name with a dot in it stands for a deeper key, and is not checked.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the keys
std::string section(const std::string& prefix, int indent) {
  std::vector<std::string> names;
  std::vector<std::string> entries;
  for (const Key& key : job_keys()) {
    if (!key.name.starts_with(prefix)) continue;
    const size_t dot = key.name.find('.', prefix.size());
    const std::string name = key.name.substr(prefix.size(), dot - prefix.size());
    if (std::ranges::count(names, name) > 0) continue;
    names.push_back(name);
    entries.push_back(
        fmt::format("{:{}}\"{}\": {}", "", indent + 2, name,
                    dot == std::string::npos ? schema_of(key) : "{" + section(prefix + name + ".", indent + 2) + "}"));
  }
  return fmt::format(
      R"("type": ["object", "null"], "additionalProperties": false, "patternProperties": {{"\\.": true}}, )"
      "\"properties\": {{\n{}\n{:{}}}}",
      fmt::join(entries, ",\n"), "", indent);
}

}  // namespace

std::string job_json_schema() {
  return R"({"$schema": "http://json-schema.org/draft-07/schema#", "title": "Trireme job", )" + section("", 0) + "}\n";
}

}  // namespace trireme
