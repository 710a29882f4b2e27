#include "store/s3/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "store/variables.h"

namespace trireme {
namespace {

// `[profile  "a b"]` gives `profile a b`.
std::string section_name(std::string_view line) {
  std::string name;
  for (const char c : stripped(line.substr(1, line.find(']') - 1))) {
    const bool is_space = c == ' ' || c == '\t';
    if (c != '"' && c != '\'' && !(is_space && name.ends_with(' '))) name += is_space ? ' ' : c;
  }
  return name;
}

std::string_view without_comment(std::string_view line) {
  if (line.starts_with('#') || line.starts_with(';')) return {};
  return line.substr(0, std::min({line.find(" #"), line.find(" ;"), line.find("\t#"), line.find("\t;")}));
}

}  // namespace

AwsProfileSource AwsProfileSource::from_environment() {
  AwsProfileSource source{
      .credentials_file =
          expand_home(environment_variable("AWS_SHARED_CREDENTIALS_FILE").value_or("~/.aws/credentials")),
      .config_file = expand_home(environment_variable("AWS_CONFIG_FILE").value_or("~/.aws/config"))};
  if (const char* variable = first_set({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"})) {
    source.name = *environment_variable(variable);
    source.variable = variable;
  }
  return source;
}

AwsProfile AwsProfile::read(const AwsProfileSource& source) {
  std::map<std::string, Section> credentials = read_sections(source.credentials_file);
  std::map<std::string, Section> config = read_sections(source.config_file);
  AwsProfile profile;
  // What was taken first stays.
  const auto take = [&](std::map<std::string, Section>& sections, const std::string& name) {
    const auto found = sections.find(name);
    if (found != sections.end()) profile.entries_.merge(found->second);
    return found != sections.end();
  };
  bool exists = take(credentials, source.name);
  exists = take(config, "profile " + source.name) || exists;
  if (source.name == "default") {
    take(config, "default");
  } else if (!exists) {
    throw InputError(source.variable,
                     fmt::format("the profile \"{}\" is in neither {} nor {}", shorten(source.name),
                                 source.credentials_file.string(), source.config_file.string()),
                     "name one that `aws configure list-profiles` shows, or unset the variable");
  }
  take(config, "services " + profile["services"]);
  return profile;
}

std::string AwsProfile::operator[](std::string_view setting) const {
  const auto found = entries_.find(setting);
  return found == entries_.end() ? std::string() : found->second.value;
}

std::string AwsProfile::place_of(std::string_view setting) const { return entries_.at(std::string(setting)).place; }

std::map<std::string, AwsProfile::Section> AwsProfile::read_sections(const fs::path& path) {
  std::map<std::string, Section> sections;
  // A home folder that a container's user may not enter counts as empty too.
  if (std::error_code ignored; !fs::exists(path, ignored)) return sections;
  const std::string text = read_file(path);
  std::istringstream lines{std::string(without_byte_order_mark(text, path))};
  Section* section = nullptr;
  std::string parent;  // the last setting with no value, and a dot
  size_t parent_indent = 0;
  int number = 0;
  for (std::string raw; std::getline(lines, raw);) {
    const std::string place = fmt::format("{}:{}", path.string(), ++number);
    const std::string_view line = stripped(without_comment(stripped(raw)));
    if (line.empty()) continue;
    const size_t indent = raw.find_first_not_of(" \t");
    if (indent <= parent_indent) parent.clear();

    if (line.starts_with('[') && line.find(']') != std::string_view::npos) {
      section = &sections[section_name(line)];
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (equals == std::string_view::npos && indent > 0) continue;  // the rest of a long value, which none of ours is
    if (section == nullptr || equals == std::string_view::npos) {
      // The line is not quoted, since it may hold a secret.
      throw InputError(place, "this line is neither a [section] nor a setting inside one", "write it as name = value");
    }
    const std::string name = lower_case(stripped(line.substr(0, equals)));
    const std::string_view value = stripped(line.substr(equals + 1));
    (*section)[parent + name] = {std::string(value), place};
    if (value.empty() && parent.empty()) {
      parent = name + ".";
      parent_indent = indent;
    }
  }
  return sections;
}

}  // namespace trireme
