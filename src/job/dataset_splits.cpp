#include "job/dataset_splits.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/wording.h"
#include "data/files/formats.h"
#include "data/sources.h"
#include "store/glob.h"
#include "store/hub/snapshot.h"

namespace trireme {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kCard = "README.md";
constexpr const char* kNameFiles = "name the data files themselves";

// A split's name, and a word that marks its files.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kKeywords = {{{"train", "train"},
                                                                                      {"train", "training"},
                                                                                      {"validation", "validation"},
                                                                                      {"validation", "valid"},
                                                                                      {"validation", "dev"},
                                                                                      {"validation", "val"},
                                                                                      {"test", "test"},
                                                                                      {"test", "testing"},
                                                                                      {"test", "eval"},
                                                                                      {"test", "evaluation"}}};
// {0} is the word, and {1} what may stand beside it.
constexpr std::array<std::string_view, 4> kInFolderName = {"**/{0}/**", "**/{0}{1}*/**", "**/*{1}{0}/**",
                                                           "**/*{1}{0}{1}*/**"};
constexpr std::array<std::string_view, 2> kInFileName = {"**/{0}{1}*", "**/*{1}{0}{1}*"};
constexpr std::string_view kSeparator = "[-._ 0-9]";

// An entry of the card's `configs`.
struct Config {
  std::string name = "default";
  std::string data_dir;
  FilesBySplit patterns;  // empty if the files' names decide
  bool is_default = false;
  std::string reader_option;  // one that would change how its files are read
};

Names texts_of(const YAML::Node& node) {
  return node.IsSequence() ? node.as<Names>() : Names(1, node.as<std::string>());
}

FilesBySplit read_patterns(const YAML::Node& files) {
  FilesBySplit patterns;
  if (files.IsMap()) {
    for (const auto& split : files) patterns[split.first.as<std::string>()] = texts_of(split.second);
  } else if (files.IsSequence() && files.size() > 0 && files[0].IsMap()) {
    for (const auto& split : files) patterns[split["split"].as<std::string>()] = texts_of(split["path"]);
  } else if (!files.IsNull()) {
    patterns["train"] = texts_of(files);
  }
  return patterns;
}

Config read_config(const YAML::Node& node) {
  Config config;
  for (const auto& [key, value] : node.as<std::map<std::string, YAML::Node>>()) {
    if (key == "config_name") {
      config.name = value.as<std::string>();
    } else if (key == "data_dir") {
      config.data_dir = value.as<std::string>();
    } else if (key == "data_files") {
      config.patterns = read_patterns(value);
    } else if (key == "default") {
      config.is_default = value.as<bool>();
    } else if (key != "description" && key != "version" && key != "features") {
      config.reader_option = key;
    }
  }
  return config;
}

// From the YAML between the two "---" lines that start the card.
std::vector<Config> read_configs(const DatasetFolder& folder) {
  const std::string text = folder.card.empty() ? "" : read_file(folder.card);
  const size_t start = text.find_first_not_of(" \r\n");
  const size_t end = text.find("\n---", start);
  if (end == std::string::npos || text.compare(start, 3, "---") != 0) return {};
  try {
    const YAML::Node header = YAML::Load(text.substr(0, end + 1));
    std::vector<Config> configs;
    // Old cards list names alone, for a script.
    for (const auto& node : header.IsMap() && header["configs"] ? header["configs"] : YAML::Node()) {
      if (!node.IsScalar()) configs.push_back(read_config(node));
    }
    return configs;
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}/{}:{}", folder.place, kCard, std::max(error.mark.line, 0) + 1),
                     "the card's configs cannot be read: " + shorten(error.msg, 200), kNameFiles);
  }
}

Config choose_config(const DatasetFolder& folder, const std::string& name, bool has_data_dir) {
  const std::vector<Config> configs = read_configs(folder);
  if (configs.empty()) {
    if (name.empty() || name == "default" || has_data_dir) return {};
    if (std::ranges::any_of(folder.names, [&](const std::string& file) { return file.starts_with(name + "/"); }))
      return {.name = name, .data_dir = name};
    throw InputError(folder.place, fmt::format("there is no config '{}': the data set has none", shorten(name)),
                     "leave the config out");
  }
  const auto found = std::ranges::find_if(configs, [&](const Config& each) {
    return name.empty() ? configs.size() == 1 || each.is_default || each.name == "default" : each.name == name;
  });
  if (found == configs.end()) {
    Names names;
    for (const Config& each : configs) names.push_back(shorten(each.name));
    throw InputError(folder.place,
                     name.empty() ? "the data set has several configs, and no default"
                                  : fmt::format("there is no config '{}'", shorten(name)),
                     "name the config " + list_of(names, "or"));
  }
  if (found->reader_option.empty()) return *found;
  throw InputError(fmt::format("{}/{}", folder.place, kCard),
                   fmt::format("the config '{}' sets {}, which is not applied here", shorten(found->name),
                               shorten(found->reader_option)),
                   kNameFiles);
}

// "" or "a/b/".
std::string prefix_of(const std::string& subfolder) {
  const std::string prefix = (fs::path(subfolder) / "").lexically_normal().string();
  return prefix == "./" ? "" : prefix;
}

// Relative to `prefix`.
Names data_files_below(const Names& all, const std::string& prefix) {
  Names names;
  for (const std::string& file : all) {
    if (!file.starts_with(prefix)) continue;
    const fs::path name = file.substr(prefix.size());
    const bool is_special = ("/" + name.parent_path().string()).find("/__") != std::string::npos;
    if (!is_special && name.filename() != "config.json" && is_data_file(name.string(), FileFormat::kAuto))
      names.push_back(name.string());
  }
  return names;
}

// Keeps the builder's format if any file has it, and otherwise the most common one.
void keep_one_format(Names& names, FileFormat wanted) {
  const auto count = [&](FileFormat format) { return std::ranges::count(names, format, format_by_name); };
  if (count(wanted) == 0) {
    using enum FileFormat;
    constexpr std::array kByPreference = {kParquet, kArrow, kJson, kCsv, kTsv, kText};
    wanted = *std::ranges::max_element(kByPreference, {}, count);
  }
  std::erase_if(names, [&](const std::string& name) { return format_by_name(name) != wanted; });
}

// As the Hub names them: data/train-00000-of-00002.parquet.
FilesBySplit numbered_shards(const Names& names) {
  constexpr std::string_view kFolder = "data/";
  const Glob shard(fmt::format("{0}*-{1}-of-{1}*.*", kFolder, "[0-9][0-9][0-9][0-9][0-9]"));
  FilesBySplit splits;
  for (const std::string& name : names) {
    if (shard.matches(name)) splits[name.substr(kFolder.size(), name.find('-') - kFolder.size())].push_back(name);
  }
  return splits;
}

FilesBySplit by_keywords(const Names& names, std::span<const std::string_view> patterns) {
  FilesBySplit splits;
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const auto& [split, word] : kKeywords) {
    for (const std::string_view pattern : patterns) {
      const Glob glob(fmt::format(fmt::runtime(pattern), word, kSeparator));
      for (const std::string& name : names) {
        if (glob.matches(name) && seen.emplace(split, name).second) splits[std::string(split)].push_back(name);
      }
    }
  }
  return splits;
}

// The first layout that gives any split decides all of them.
FilesBySplit by_layout(Names names, FileFormat format) {
  keep_one_format(names, format);
  FilesBySplit splits = numbered_shards(names);
  if (splits.empty()) splits = by_keywords(names, kInFolderName);
  if (splits.empty()) splits = by_keywords(names, kInFileName);
  if (splits.empty() && !names.empty()) splits["train"] = names;
  return splits;
}

FilesBySplit by_patterns(const Names& names, const FilesBySplit& patterns, FileFormat format,
                         const std::string& place) {
  FilesBySplit splits;
  for (const auto& [split, globs] : patterns) {
    Names files;
    for (const std::string& pattern : globs) {
      const Glob glob(fs::path(pattern).lexically_normal().string());
      if (!glob.has_wildcards() && std::ranges::count(names, glob.prefix()) == 0) {
        throw InputError(place, fmt::format("its card names {}, which is no data file there", shorten(pattern, 200)),
                         kNameFiles);
      }
      std::ranges::copy_if(names, std::back_inserter(files),
                           [&](const std::string& name) { return glob.matches(name); });
    }
    keep_one_format(files, format);
    if (!files.empty()) splits[split] = std::move(files);
  }
  return splits;
}

FilesBySplit splits_in(HubSnapshot& snapshot, const DatasetUrl& url) {
  DatasetFolder folder{.place = url.name.shown()};
  for (ListedFile& file : snapshot.list("", Depth::kAnyDepth)) folder.names.push_back(std::move(file.name));
  const std::string script = fs::path(url.name.repository).filename().string() + ".py";
  if (std::ranges::binary_search(folder.names, script)) {
    throw InputError(folder.place, fmt::format("the data set is made by {}, and Python cannot run here", script),
                     "use the Hub's copy in Parquet, which is the revision refs/convert/parquet; or name the files");
  }
  if (std::ranges::binary_search(folder.names, kCard)) folder.card = snapshot.fetch_listed(kCard);
  return splits_of(folder, url.config, url.path);
}

}  // namespace

FilesBySplit splits_of(const DatasetFolder& folder, const std::string& config, const std::string& data_dir,
                       FileFormat format) {
  const Config chosen = choose_config(folder, config, !data_dir.empty());
  const std::string prefix = prefix_of(data_dir) + prefix_of(chosen.data_dir);
  const Names names = data_files_below(folder.names, prefix);
  FilesBySplit splits =
      chosen.patterns.empty() ? by_layout(names, format) : by_patterns(names, chosen.patterns, format, folder.place);
  for (auto& split : splits) {
    for (std::string& name : split.second) name.insert(0, prefix);
  }
  return splits;
}

FilesBySplit splits_on_hub(const DatasetUrl& url) {
  HubSnapshot snapshot(url.name, HubSettings::from_environment(), {});
  return splits_in(snapshot, url);
}

std::vector<DataFile> fetch_split(const DatasetUrl& url, const OnDownload& on_download) {
  HubSnapshot snapshot(url.name, HubSettings::from_environment(), on_download);
  FilesBySplit splits = splits_in(snapshot, url);
  if (splits.empty()) throw InputError(url.name.shown(), "there are no files of a known format", kNameFiles);
  if (!splits.contains(url.split)) {
    throw InputError(url.name.shown(),
                     fmt::format("there is no split '{}', only {}", shorten(url.split), names_of(splits)),
                     "name one of those");
  }
  std::vector<DataFile> files;
  for (const std::string& name : splits[url.split])
    files.push_back({fmt::format("{}/{}", url.name.shown(), name), snapshot.fetch_listed(name)});
  return files;
}

std::string names_of(const FilesBySplit& splits) {
  Names names;
  for (const auto& split : splits) names.push_back(split.first);
  return list_of(names);
}

}  // namespace trireme
