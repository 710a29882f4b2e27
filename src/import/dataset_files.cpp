#include "import/dataset_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/wording.h"
#include "data/files/formats.h"
#include "data/sources.h"
#include "store/glob.h"
#include "store/remote_files.h"

namespace trireme::import {
namespace {

using Names = std::vector<std::string>;
using enum DatasetFiles::Obstacle;

constexpr std::array<std::pair<std::string_view, FileFormat>, 4> kBuilders = {{{"json", FileFormat::kJson},
                                                                               {"csv", FileFormat::kCsv},
                                                                               {"parquet", FileFormat::kParquet},
                                                                               {"text", FileFormat::kText}}};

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

FileFormat format_of_builder(std::string_view source) {
  const auto* const found = std::ranges::find(kBuilders, source, &std::pair<std::string_view, FileFormat>::first);
  return found == kBuilders.end() ? FileFormat::kAuto : found->second;
}

bool is_url(std::string_view path) { return path.find("://") != std::string_view::npos; }

std::string joined(const std::string& base, const std::string& path) {
  if (path.empty()) return base;
  if (is_url(path)) return path;
  return is_url(base) ? base + "/" + path : (fs::path(base) / expand_home(path)).lexically_normal().string();
}

// Relative to `folder`, and sorted.
Names data_files_below(const fs::path& folder) {
  Names names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    std::error_code ignored;
    if (entry->is_directory(ignored)) {
      if (name.starts_with('.') || name.starts_with("__")) entry.disable_recursion_pending();
    } else if (name != "config.json" && is_data_file(name, FileFormat::kAuto)) {
      names.push_back(entry->path().lexically_relative(folder).string());
    }
  }
  std::ranges::sort(names);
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
FilesBySplit splits_in(const fs::path& folder, FileFormat format) {
  Names names = data_files_below(folder);
  keep_one_format(names, format);
  FilesBySplit splits = numbered_shards(names);
  if (splits.empty()) splits = by_keywords(names, kInFolderName);
  if (splits.empty()) splits = by_keywords(names, kInFileName);
  if (splits.empty() && !names.empty()) splits["train"] = names;
  return splits;
}

std::string names_of(const FilesBySplit& splits) {
  Names names;
  for (const auto& split : splits) names.push_back(split.first);
  return list_of(names);
}

struct Selection {
  Names splits;
  std::string slice;
};

// No splits if the text is malformed, or slices one of several.
Selection parse_split(std::string text) {
  std::erase(text, ' ');
  Selection selection;
  if (const size_t open = text.find('['); open != std::string::npos) {
    if (!text.ends_with(']') || text.find('+') != std::string::npos || text.find(':') == std::string::npos) return {};
    selection.slice = text.substr(open + 1, text.size() - open - 2);
    text.erase(open);
    if (selection.slice.find_first_not_of("0123456789_-%:") != std::string::npos) return {};
    std::erase(selection.slice, '_');
  }
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('+', start), text.size());
    const std::string& name = selection.splits.emplace_back(text.substr(start, end - start));
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
    if (name.empty() || !std::ranges::all_of(name, allowed)) return {};
    start = end + 1;
  }
  return selection;
}

// Where the request's relative paths start.
std::string base_of(const DatasetRequest& request, bool is_builder) {
  const std::string here = fs::current_path().string();
  if (is_builder) return joined(here, request.data_dir);
  const std::string path = joined(here, request.source);
  std::error_code ignored;
  const bool is_hub_name = !fs::exists(path, ignored) && std::ranges::count(request.source, '/') <= 1 &&
                           !request.source.empty() && request.source.find_first_of("./~") != 0 &&
                           !request.source.ends_with('/') && format_by_name(request.source) == FileFormat::kAuto;
  if (is_hub_name) {
    const std::string revision = request.revision.empty() ? "" : "@" + request.revision;
    return joined("hf://datasets/" + request.source + revision, request.data_dir);
  }
  const bool by_name = request.data_dir.empty() && fs::is_directory(joined(path, request.name), ignored);
  return joined(path, by_name ? request.name : request.data_dir);
}

void add_named_files(const DatasetRequest& request, const std::string& base, const std::string& split,
                     DatasetFiles& found) {
  const auto named = request.data_files.find(split);
  if (named == request.data_files.end() || named->second.empty()) {
    found.obstacle = kInvalid;
    found.problem = fmt::format("data_files has no split '{}', only {}", shorten(split), names_of(request.data_files));
    return;
  }
  for (const std::string& file : named->second) {
    const std::string& path = found.files.emplace_back(joined(base, file));
    if (!is_url(path) || is_remote(path)) continue;
    found.obstacle = kAbsent;
    found.problem = fmt::format("{} is neither a local file nor in S3 or on the Hub", shorten(path, 200));
  }
}

void add_found_files(const DatasetRequest& request, const std::string& base, const std::string& split,
                     DatasetFiles& found) {
  std::error_code ignored;
  const bool is_file = fs::is_regular_file(base, ignored) ||
                       (!fs::is_directory(base, ignored) && format_by_name(base) != FileFormat::kAuto);
  FilesBySplit splits;
  if (is_file) {
    splits["train"] = {base};
  } else if (!is_url(base)) {
    splits = splits_in(base, format_of_builder(request.source));
  }
  if (splits.contains(split)) {
    for (const std::string& name : splits[split]) found.files.push_back(joined(base, name));
    return;
  }
  found.files.push_back(joined(base, fmt::format("**/*{}*", split)));
  found.obstacle = base.starts_with("hf://") ? kOnTheHub : kAbsent;
  if (found.obstacle == kOnTheHub) {
    found.problem =
        fmt::format("{} is a data set on the Hub, and only `datasets` can tell which files are its split '{}'",
                    shorten(request.source), split);
  } else if (splits.empty()) {
    found.problem = fmt::format("there are no data files in {}", base);
  } else {
    found.problem = fmt::format("{} has no split '{}', only {}", base, split, names_of(splits));
  }
}

}  // namespace

FilesBySplit read_data_files(const Entry& files) {
  FilesBySplit splits;
  if (files.is_map()) {
    for (const Entry& split : files.children()) splits[split.name()] = split.texts();
  } else if (files) {
    splits["train"] = files.texts();
  }
  return splits;
}

DatasetFiles find_dataset_files(const DatasetRequest& request) {
  const Selection selection = parse_split(request.split);
  if (selection.splits.empty()) {
    return {
        .obstacle = kInvalid,
        .problem = fmt::format("'{}' is not a split such as train, train+test or train[:10%]", shorten(request.split))};
  }
  const bool is_builder = format_of_builder(request.source) != FileFormat::kAuto;
  const std::string base = base_of(request, is_builder);
  DatasetFiles found{.format = is_builder ? request.source : "", .slice = selection.slice};
  for (const std::string& split : selection.splits) {
    (request.data_files.empty() ? add_found_files : add_named_files)(request, base, split, found);
    if (found.obstacle == kInvalid) return {.obstacle = kInvalid, .problem = found.problem};
  }
  return found;
}

}  // namespace trireme::import
