#include "import/dataset_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/wording.h"
#include "data/files/formats.h"
#include "store/remote_files.h"
#include "store/url.h"

namespace trireme::import {
namespace {

using Names = std::vector<std::string>;
using enum DatasetFiles::Obstacle;

constexpr std::array<std::pair<std::string_view, FileFormat>, 4> kBuilders = {{{"json", FileFormat::kJson},
                                                                               {"csv", FileFormat::kCsv},
                                                                               {"parquet", FileFormat::kParquet},
                                                                               {"text", FileFormat::kText}}};

FileFormat format_of_builder(std::string_view source) {
  const auto* const found = std::ranges::find(kBuilders, source, &std::pair<std::string_view, FileFormat>::first);
  return found == kBuilders.end() ? FileFormat::kAuto : found->second;
}

std::string joined(const std::string& base, const std::string& path) {
  if (path.empty()) return base;
  if (is_url(path)) return path;
  return is_url(base) ? base + "/" + path : (fs::path(base) / expand_home(path)).lexically_normal().string();
}

// Relative to `folder`, and sorted.
Names files_below(const fs::path& folder) {
  Names names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (!entry->is_directory(ignored)) {
      names.push_back(entry->path().lexically_relative(folder).string());
    } else if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    }
  }
  std::ranges::sort(names);
  return names;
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

// The data set's folder, file or URL. A builder's is its data_dir.
std::string root_of(const DatasetRequest& request, bool is_builder) {
  const std::string here = fs::current_path().string();
  if (is_builder) return joined(here, request.data_dir);
  std::string path = joined(here, request.source);
  std::error_code ignored;
  const bool is_hub_name = !fs::exists(path, ignored) && std::ranges::count(request.source, '/') <= 1 &&
                           !request.source.empty() && request.source.find_first_of("./~") != 0 &&
                           !request.source.ends_with('/') && format_by_name(request.source) == FileFormat::kAuto;
  if (!is_hub_name) return path;
  return "hf://datasets/" + request.source + (request.revision.empty() ? "" : "@" + percent_encode(request.revision));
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

void add_hub_split(const DatasetRequest& request, const std::string& root, const std::string& split,
                   DatasetFiles& found) {
  const std::string folder = request.data_dir.empty() ? root : (fs::path(root) / request.data_dir / "").string();
  const std::string& url =
      found.files.emplace_back(fmt::format("{}#{}{}{}", folder, request.name, request.name.empty() ? "" : "/", split));
  const DatasetUrl parsed = DatasetUrl::parse(url);
  if (!request.asks_hub) return;
  if (const FilesBySplit splits = splits_on_hub(parsed); !splits.contains(split)) {
    found.obstacle = kAbsent;
    found.problem = fmt::format("{} has no split '{}', only {}", root, split, names_of(splits));
  }
}

void add_found_files(const DatasetRequest& request, const std::string& root, const std::string& split,
                     DatasetFiles& found) {
  std::error_code ignored;
  const FileFormat builder = format_of_builder(request.source);
  const bool is_file = fs::is_regular_file(root, ignored) ||
                       (!fs::is_directory(root, ignored) && format_by_name(root) != FileFormat::kAuto);
  FilesBySplit splits;
  if (is_file) {
    splits["train"] = {root};
  } else if (builder == FileFormat::kAuto && root.starts_with("hf://")) {
    return add_hub_split(request, root, split, found);
  } else if (builder != FileFormat::kAuto) {
    splits = splits_of({root, files_below(root)}, "", "", builder);
  } else if (fs::is_directory(root, ignored)) {
    const fs::path card = fs::path(root) / "README.md";
    splits = splits_of({root, files_below(root), fs::is_regular_file(card, ignored) ? card : ""}, request.name,
                       request.data_dir);
  }
  if (splits.contains(split)) {
    for (const std::string& name : splits[split]) found.files.push_back(joined(root, name));
    return;
  }
  const std::string base = builder == FileFormat::kAuto ? joined(root, request.data_dir) : root;
  found.files.push_back(joined(base, fmt::format("**/*{}*", split)));
  found.obstacle = kAbsent;
  found.problem = splits.empty() ? fmt::format("there are no data files in {}", base)
                                 : fmt::format("{} has no split '{}', only {}", base, split, names_of(splits));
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
  const std::string root = root_of(request, is_builder);
  DatasetFiles found{.format = is_builder ? request.source : "", .slice = selection.slice};
  for (const std::string& split : selection.splits) {
    try {
      if (request.data_files.empty()) {
        add_found_files(request, root, split, found);
      } else {
        add_named_files(request, is_builder ? root : joined(root, request.data_dir), split, found);
      }
    } catch (const Error& error) {
      return {.obstacle = kUnknown, .problem = fmt::format("{} ({})", error.what(), error.remedy())};
    }
    if (found.obstacle == kInvalid) return {.obstacle = kInvalid, .problem = found.problem};
  }
  return found;
}

}  // namespace trireme::import
