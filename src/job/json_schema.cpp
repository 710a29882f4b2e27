#include "job/json_schema.h"

#include "base/json_writer.h"
#include "job/schema.h"

namespace trireme {
namespace {

JsonValue schema_of(const Key& key) {
  JsonValue forms = JsonValue::array();
  for (const std::string& form : key.type.forms) {
    if (form != kOnlyWords) forms.push_back(JsonValue::parse(form));
  }
  JsonValue words = JsonValue::array();
  for (const std::string& word : key.type.words) words.push_back(word == "null" ? JsonValue() : JsonValue(word));
  if (!key.type.forms.empty() && !words.empty()) forms.push_back({{"enum", words}});
  JsonValue schema = {{"description", describe(key)}};
  if (!forms.empty()) schema["anyOf"] = forms;
  return schema;
}

// A name with a dot in it stands for a deeper key, and is not checked.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the keys
JsonValue schema_of_section(const std::string& prefix) {
  JsonValue properties = JsonValue::object();
  for (const Key& key : job_keys()) {
    if (!key.name.starts_with(prefix)) continue;
    const size_t dot = key.name.find('.', prefix.size());
    const std::string name = key.name.substr(prefix.size(), dot - prefix.size());
    if (!properties.contains(name))
      properties[name] = dot == std::string::npos ? schema_of(key) : schema_of_section(prefix + name + ".");
  }
  return {{"type", JsonValue::array({"object", "null"})},
          {"additionalProperties", false},
          {"patternProperties", {{"\\.", true}}},
          {"properties", properties}};
}

}  // namespace

std::string job_json_schema() {
  JsonValue schema = {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "Trireme job"}};
  schema.update(schema_of_section(""));
  return json_text(schema, 2) + "\n";
}

}  // namespace trireme
