#include "job/job_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/error.h"
#include "base/wording.h"
#include "job/keys.h"

namespace trireme {
namespace {

constexpr int64_t kLargestJobFile = 1 << 20;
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
  if (last_part(name) == "learning_rate") return "optimizer.lr";
  if (name.ends_with("epochs") || name.ends_with("steps")) return "train.duration";
  return *nearest_name(name, known);
}

// Reads one document, or one override, into a job.
class JobReader {
 public:
  JobReader(Job& job, std::string file, fs::path folder)
      : job_(job), file_(std::move(file)), folder_(std::move(folder)) {}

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
                       fmt::format("did you mean {}? docs/job-file.md lists the keys", nearest_key(name)));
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
  std::string origin_at(int line) const {
    return file_.empty() ? "command line" : fmt::format("{}:{}", file_, line + 1);
  }

  // `model.lora.rank=8` changes one entry of a key that takes a map.
  bool set_entry(const std::string& name, const YAML::Node& node, int line) {
    const Key* key = name.find('.') == std::string::npos ? nullptr : find_key(name.substr(0, name.rfind('.')));
    if (key == nullptr) return false;
    YAML::Node map = YAML::Load(key->write ? key->write(job_) : "null");
    if (!map.IsMap() && !map.IsNull()) return false;
    map[std::string(last_part(name))] = node;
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
  std::string file_;
  fs::path folder_;
  std::set<std::string> seen_;
  int64_t expanded_bytes_ = 0;
};

// JSON writes a character beyond U+FFFF as two escapes, which YAML refuses; it has one long escape for that.
std::string with_yaml_escapes(std::string text) {
  if (!text.starts_with('{')) return text;
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    unsigned high = 0;
    unsigned low = 0;
    if (std::sscanf(text.substr(at, 12).c_str(), "\\u%4x\\u%4x", &high, &low) == 2 && high >> 10 == 0x36 &&
        low >> 10 == 0x37) {
      text.replace(at, 12, fmt::format("\\U{:08x}", 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff)));
    }
  }
  return text;
}

YAML::Node parse_file(const fs::path& file) {
  std::error_code ignored;
  if (fs::is_regular_file(file, ignored) && fs::file_size(file) > kLargestJobFile) {
    throw InputError(file.string(), "a job file is at most " + format_bytes(kLargestJobFile),
                     "name the job, not the data");
  }
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(with_yaml_escapes(read_file(file)));
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) {
      throw InputError(fmt::format("{}:{}", file.string(), documents[1].Mark().line + 1),
                       "a second document starts here", "keep one job per file");
    }
    return documents.empty() ? YAML::Node() : documents.front();
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}:{}", file.string(), error.mark.line + 1), "not valid YAML: " + error.msg,
        "check the indentation (spaces, not tabs), the brackets and the quotes on this line and the one before");
  }
}

}  // namespace

Job read_job(const fs::path& file, std::span<const std::string> overrides) {
  Job job{.file = file.string()};
  JobReader(job, job.file, file.parent_path()).read("", parse_file(file), 0);
  for (const std::string& assignment : overrides) apply_override(job, assignment);
  check_data_keys(job);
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
  const bool is_yaml = text.empty() || text == "null" || text.find_first_of("[{\"'") == 0;
  try {
    JobReader(job, "", "").read(name, is_yaml ? YAML::Load(text) : YAML::Node(text), 0);
  } catch (const YAML::Exception& error) {
    throw InputError("command line: " + shorten(name),
                     fmt::format("'{}' is not valid YAML: {}", shorten(text), error.msg),
                     "check its brackets and quotes, and quote it for the shell");
  }
}

void require_keys(const Job& job, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (job.origins.contains(key) && find_key(key)->write(job) != "null") continue;
    throw InputError(job.file, fmt::format("{} is not set", key),
                     fmt::format("add it to the job, or give {}=... on the command line", key));
  }
}

std::vector<Setting> settings_of(const Job& job) {
  std::vector<Setting> settings;
  for (const Key& key : job_keys()) {
    if (key.write) settings.push_back({key.name, key.write(job)});
  }
  return settings;
}

std::string write_job(const Job& job) {
  std::string yaml;
  std::string previous;
  for (const Setting& setting : settings_of(job)) {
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
    if (key.write && key.write(asked) == "auto" && key.write(resolved) != "auto") {
      taken.push_back(key.name + "=" + key.write(resolved));
    }
  }
  return fmt::format("{}", fmt::join(taken, " "));
}

}  // namespace trireme
