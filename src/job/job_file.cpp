#include "job/job_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "job/glossary.h"
#include "job/keys.h"
#include "job/yaml_file.h"

namespace trireme {
namespace {

// Aliases can make a small file stand for a huge one, so what is read out of it has limits too.
constexpr int64_t kMostExpandedBytes = 16 << 20;
constexpr int64_t kBytesPerValue = 64;
constexpr int kDeepestValue = 8;

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

const Key* find_key(std::string_view name) {
  const auto found = std::ranges::find(job_keys(), name, &Key::name);
  return found == job_keys().end() ? nullptr : &*found;
}

std::vector<std::string> keys_under(const std::string& section) {
  std::vector<std::string> names;
  for (const Key& key : job_keys()) {
    if (section.empty() || key.name.starts_with(section + ".")) names.push_back(key.name);
  }
  return names;
}

// The right word in the wrong section is the commonest slip, then a misspelling.
std::string nearest_key(const std::string& name) {
  std::vector<std::string> known = keys_under("");
  for (const Key& key : job_keys()) {
    if (last_part(key.name) == last_part(name)) return key.name;
    if (key.name.find('.') != std::string::npos) known.push_back(key.name.substr(0, key.name.rfind('.')));
  }
  if (name.ends_with("epochs") || name.ends_with("steps")) return "train.duration";
  return *nearest_name(name, known);
}

// Reads one document, or one override, into a job.
class JobReader {
 public:
  JobReader(Job& job, const fs::path& file)
      : job_(job), origin_(file.string()), has_lines_(true), folder_(file.parent_path()) {}
  JobReader(Job& job, std::string origin) : job_(job), origin_(std::move(origin)) {}

  // Only known sections are entered, so the recursion is shallow.
  void read(const std::string& name, const YAML::Node& node, int line) {  // NOLINT(misc-no-recursion)
    const std::string origin = origin_at(line);
    if (const Key* key = find_key(name)) {
      if (!seen_.insert(name).second) throw InputError(origin, name + " is given twice", "keep one of them");
      key->read(job_, value_of(node, name, line));
      job_.origins[name] = origin;
      return;
    }
    const std::vector<std::string> inner = keys_under(name);
    if (inner.empty()) {
      if (set_entry(name, node, line)) return;
      throw InputError(origin, fmt::format("unknown key '{}'", shorten(name)),
                       remedy_for_foreign_key(name).value_or(
                           fmt::format("did you mean {}? docs/job-file.md lists the keys", nearest_key(name))));
    }
    // These make sense only together.
    if (name == "data.columns") job_.data.columns = {};
    if (name == "data.template") job_.data.templates = {};
    if (node.IsNull()) return;
    if (!node.IsMap()) {
      value_of(node, name, line).refuse("keys with values, such as " + inner.front());
    }
    if (!seen_.insert(name).second) throw InputError(origin, name + " is given twice", "join the two sections");
    for (const auto& entry : node) {
      const std::string part = entry.first.IsScalar() && !entry.first.Scalar().empty() ? entry.first.Scalar() : "?";
      read(name.empty() ? part : fmt::format("{}.{}", name, part), entry.second, entry.first.Mark().line);
    }
  }

 private:
  std::string origin_at(int line) const { return has_lines_ ? fmt::format("{}:{}", origin_, line + 1) : origin_; }

  // `model.lora.rank=8` changes one entry of a key that takes a map, or of a map within it.
  bool set_entry(const std::string& name, const YAML::Node& node, int line) {
    const auto key =
        std::ranges::find_if(job_keys(), [&](const Key& each) { return name.starts_with(each.name + "."); });
    if (key == job_keys().end()) return false;
    YAML::Node map = YAML::Load(key->write(job_));
    YAML::Node entry = map;
    for (const std::string_view part : split(std::string_view(name).substr(key->name.size() + 1), ".")) {
      if (entry.IsDefined() && !entry.IsMap() && !entry.IsNull()) return false;
      entry.reset(entry[std::string(part)]);
    }
    entry = node;
    key->read(job_, value_of(map, key->name, line));
    job_.origins[key->name] = origin_at(line);
    return true;
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  Value value_of(const YAML::Node& node, const std::string& name, int line, int depth = 0) {
    using enum Value::Shape;
    Value value{.place = name.empty() ? origin_at(line) : origin_at(line) + ": " + name, .folder = folder_};
    expanded_bytes_ += kBytesPerValue + (node.IsScalar() ? std::ssize(node.Scalar()) : 0);
    if (depth > kDeepestValue || expanded_bytes_ > kMostExpandedBytes) {
      value.refuse(fmt::format("with its aliases written out, the job is over {} or {} levels deep",
                               format_bytes(kMostExpandedBytes), kDeepestValue),
                   "use fewer aliases, and name many files with a folder or a glob");
    }
    if (node.IsScalar()) {
      value.shape = kScalar;
      value.text = node.Scalar();
    } else if (node.IsSequence()) {
      for (const YAML::Node& item : node)
        value.children.push_back(value_of(item, name, std::max(line, item.Mark().line), depth + 1));
      const bool flat = std::ranges::all_of(value.children, [](const Value& item) { return item.shape == kScalar; });
      value.shape = flat ? kList : kNestedList;
      for (size_t i = 0; flat && i < value.children.size(); ++i) value.items.push_back(value.children[i].text);
    } else if (node.IsMap()) {
      value.shape = kMap;
      std::set<std::string> names;
      for (const auto& entry : node) {
        const std::string part = entry.first.IsScalar() ? entry.first.Scalar() : "?";
        expanded_bytes_ += std::ssize(part);
        Value child =
            value_of(entry.second, name + "." + shorten(part), std::max(line, entry.first.Mark().line), depth + 1);
        if (!names.insert(part).second) child.refuse("it is given twice", "keep one of them");
        child.name = part;
        value.children.push_back(std::move(child));
      }
    }
    return value;
  }

  Job& job_;
  std::string origin_;
  bool has_lines_ = false;
  fs::path folder_;
  std::set<std::string> seen_;
  int64_t expanded_bytes_ = 0;
};

// One of Jinja's tags comes before any quote, which it does in no YAML that a key takes.
bool is_template(std::string_view text) {
  return std::min({text.find("{{"), text.find("{%"), text.find("{#")}) <
         std::min(text.find_first_of("\"'"), text.size());
}

}  // namespace

Job read_job(const fs::path& file, std::span<const std::string> overrides) {
  Job job{.file = file.string()};
  JobReader(job, file).read("", parse_yaml_file(file), 0);
  for (const std::string& assignment : overrides) apply_override(job, assignment);
  check_job(job);
  return job;
}

void apply_override(Job& job, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || equals == 0) {
    throw InputError("command line", fmt::format("'{}' is not key=value", shorten(assignment)),
                     "write it as train.batch=32");
  }
  const std::string name(assignment.substr(0, equals));
  const std::string text(assignment.substr(equals + 1));
  // Anything else is taken as it is, since a path may hold characters that mean something in YAML.
  const bool is_yaml = text.empty() || text == "null" || (text.find_first_of("[{\"'") == 0 && !is_template(text));
  try {
    JobReader(job, std::string("command line")).read(name, is_yaml ? YAML::Load(text) : YAML::Node(text), 0);
  } catch (const YAML::Exception& error) {
    throw InputError("command line: " + shorten(name),
                     fmt::format("'{}' is not valid YAML: {}", shorten(text), error.msg),
                     "check its brackets and quotes, and quote it for the shell");
  }
}

void set_key(Job& job, const std::string& key, const std::string& yaml, const std::string& origin) {
  try {
    JobReader(job, origin).read(key, YAML::Load(yaml), 0);
  } catch (const YAML::Exception& error) {
    throw InputError(origin, fmt::format("'{}' cannot be the value of {}: {}", shorten(yaml), key, error.msg),
                     "put a text with brackets, commas or colons in quotes, and remove unusual characters");
  }
}

bool is_job_key(std::string_view name) {
  return std::ranges::any_of(job_keys(), [&](const Key& key) {
    return name == key.name || name.starts_with(key.name + ".") ||
           (key.name.starts_with(std::string(name) + ".") && name.find('.') != std::string_view::npos);
  });
}

void check_job(const Job& job) {
  check_data_keys(job);
  check_objective_keys(job);
  check_schedule_keys(job);
}

void set_ranks(Job& job, int ranks) {
  const int64_t data_ranks = std::max<int64_t>(1, ranks / (job.parallel.tensor * job.parallel.pipeline));
  for (BatchSize* batch : {&job.train.batch, &job.train.epoch_multiple, &job.eval.batch}) {
    if (std::exchange(batch->per_rank, false)) batch->count *= data_ranks;
  }
}

void require_keys(const Job& job, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (key == "model.source" && !job.model.needs_source()) continue;
    if (job.origins.contains(key) && find_key(key)->write(job) != "null") continue;
    throw InputError(job.file, fmt::format("{} is not set", key),
                     fmt::format("add it to the job, or give {}=... on the command line", key));
  }
}

std::vector<Setting> settings_of(const Job& job) {
  std::vector<Setting> settings;
  for (const Key& key : job_keys()) settings.push_back({key.name, key.write(job)});
  return settings;
}

std::string write_job(const Job& job) { return write_settings(settings_of(job)); }

std::string write_settings(std::span<const Setting> settings) {
  std::string yaml;
  std::string previous;
  for (const Setting& setting : settings) {
    const std::string& key = setting.key;
    size_t start = 0;
    int indent = 0;
    for (size_t dot = key.find('.'); dot != std::string::npos;
         start = dot + 1, dot = key.find('.', start), indent += 2) {
      if (!previous.starts_with(key.substr(0, dot + 1)))
        yaml += fmt::format("{:{}}{}:\n", "", indent, key.substr(start, dot - start));
    }
    yaml += fmt::format("{:{}}{}: {}\n", "", indent, key.substr(start), setting.value);
    previous = key;
  }
  return yaml;
}

std::string describe_autos(const Job& asked, const Job& resolved) {
  std::vector<std::string> taken;
  for (const Key& key : job_keys()) {
    if (key.write(asked) == "auto" && key.write(resolved) != "auto") {
      taken.push_back(key.name + "=" + key.write(resolved));
    }
  }
  return fmt::format("{}", fmt::join(taken, " "));
}

}  // namespace trireme
