#include "data/sources.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "data/files/formats.h"
#include "data/files/mds_index.h"
#include "data/files/saved_dataset.h"
#include "data/rows/column_names.h"

namespace trireme {
namespace {

std::vector<DataFile> shards_on_disk(const fs::path& index) {
  return mds_shards({index, index}, [&](const std::string& name) {
    const fs::path path = index.parent_path() / name;
    std::error_code ignored;
    return fs::exists(path, ignored) ? std::optional(DataFile{path, path}) : std::nullopt;
  });
}

// Those that the uppermost indexes among `files` list, since such an index covers the ones below it.
std::vector<DataFile> shards_among(std::span<const DataFile> files) {
  std::map<int64_t, std::vector<DataFile>> indexes;
  std::map<std::string, DataFile> by_name;
  for (const DataFile& file : files) {
    if (is_mds_index(file)) indexes[std::ranges::count(file.name, '/')].push_back(file);
    by_name[file.name] = file;
  }
  std::vector<DataFile> all;
  if (indexes.empty()) return all;
  for (const DataFile& index : indexes.begin()->second) {
    const std::vector<DataFile> shards = mds_shards(index, [&](const std::string& name) {
      const auto found = by_name.find(index.name.substr(0, index.name.rfind('/') + 1) + name);
      return found == by_name.end() ? std::nullopt : std::optional(found->second);
    });
    all.insert(all.end(), shards.begin(), shards.end());
  }
  return all;
}

void leave_out(std::vector<DataFile>& files, const FileChoice& choice) {
  if (choice.leaves_out) std::erase_if(files, choice.leaves_out);
}

bool is_dataset_dict(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "dataset_dict.json", ignored);
}

// The splits of a DatasetDict are the only subfolders that are entered.
// NOLINTNEXTLINE(misc-no-recursion): one level deep.
void list_data_files(const fs::path& folder, std::string_view key, FileFormat format, bool may_have_splits,
                     std::vector<DataFile>& files) {
  std::error_code error;
  std::error_code ignored;
  const bool has_splits = may_have_splits && is_dataset_dict(folder);
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (has_splits && fs::exists(path / "state.json", ignored)) list_data_files(path, key, format, false, files);
    if (!entry->is_directory(ignored) && is_data_file(path.filename().string(), format)) files.push_back({path, path});
  }
  if (error) {
    throw InputError(key, fmt::format("cannot list {}: {}", folder.string(), error.message()), "check its permissions");
  }
}

std::vector<DataFile> files_in_folder(const fs::path& folder, std::string_view key, const FileChoice& choice) {
  std::vector<DataFile> files;
  if (const fs::path index = folder / "index.json"; is_mds_index({index, index})) {
    files = shards_on_disk(index);
    leave_out(files, choice);
    return files;
  }
  list_data_files(folder, key, choice.format, /*may_have_splits=*/true, files);
  if (files.empty()) {
    throw InputError(
        key,
        fmt::format("the folder {} holds no .jsonl, .json, .csv, .tsv, .txt, .parquet, .arrow, .h5 or .mds file",
                    folder.string()),
        "name the files, or a glob such as 'folder/**/*.jsonl'; or set data.format");
  }
  std::ranges::sort(files, {}, &DataFile::path);
  keep_only_data(files, choice, is_dataset_dict(folder));
  return files;
}

// The part of the path that exists is taken literally, so a folder may have brackets in its name.
std::string glob_pattern(const fs::path& source) {
  fs::path literal;
  fs::path pattern;
  std::error_code ignored;
  for (const fs::path& part : source) {
    literal /= part;
    std::string text;
    for (const char c : part.string()) {
      if (std::string_view("*?[\\").find(c) != std::string_view::npos && fs::exists(literal, ignored)) text += '\\';
      text += c;
    }
    pattern /= text;
  }
  return pattern.string();
}

void add_matches(const fs::path& source, std::vector<DataFile>& files) {
  glob_t matches{};
  ::glob(glob_pattern(source).c_str(), GLOB_NOSORT | GLOB_MARK, nullptr, &matches);
  for (const std::string_view match : std::span(matches.gl_pathv, matches.gl_pathc))
    files.push_back({std::string(match), match});
  ::globfree(&matches);
}

// `pattern` below each of the folders, and below all that they hold but hidden folders and links.
std::vector<DataFile> matches_at_any_depth(const std::vector<DataFile>& folders, const std::string& pattern) {
  std::vector<DataFile> files;
  for (const DataFile& top : folders) {
    add_matches(top.path / pattern, files);
    std::error_code error;
    for (fs::recursive_directory_iterator entry(top.path, error), end; entry != end; entry.increment(error)) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (fs::is_directory(entry->symlink_status())) {
        add_matches(entry->path() / pattern, files);
      }
    }
    if (error) throw InputError(top.name, "cannot list all its folders: " + error.message(), "check their permissions");
  }
  return files;
}

}  // namespace

std::vector<DataFile> find_data_files(const fs::path& source, std::string_view key, const FileChoice& choice) {
  std::error_code ignored;
  if (fs::is_directory(source, ignored)) return files_in_folder(source, key, choice);
  if (is_mds_index({source, source})) return shards_on_disk(source);

  const std::string text = source.string();
  const size_t any_depth = text.find("/**/");
  std::vector<DataFile> files;
  add_matches(text.substr(0, any_depth == std::string::npos ? any_depth : any_depth + 1), files);
  if (any_depth != std::string::npos) files = matches_at_any_depth(files, text.substr(any_depth + 4));
  if (files.empty()) {
    throw InputError(
        key, "no file matches " + text,
        text.find('\\') != std::string::npos
            ? "write the path with / between its parts, not \\"
            : "paths in a job file are relative to that file, and on the command line to the current folder");
  }
  std::ranges::sort(files, {}, &DataFile::path);

  // A folder that matches gives its files, unless ** has been through it already.
  std::vector<DataFile> all;
  for (const DataFile& file : files) {
    if (!file.name.ends_with('/')) {
      all.push_back(file);
    } else if (any_depth == std::string::npos) {
      const std::vector<DataFile> inner = files_in_folder(file.path, key, {choice.format, choice.evaluates});
      all.insert(all.end(), inner.begin(), inner.end());
    }
  }
  if (all.empty())
    throw InputError(key, "only folders match " + text, "end the glob in a file's name, as in '**/*.jsonl'");
  if (!fs::exists(source, ignored)) leave_out(all, choice);
  return all;
}

bool is_data_file(std::string_view name, FileFormat format) {
  if (name.starts_with('.') || name.find("/.") != std::string_view::npos) return false;
  const std::string key = column_key(name.substr(name.rfind('/') + 1));
  for (const std::string_view start : {"dataset_info", "dataset_dict.json", "_success", "_metadata", "~$"}) {
    if (key.starts_with(start)) return false;
  }
  if (key.starts_with("cache_") && key.ends_with(".arrow")) return false;  // `datasets` leaves these beside its own
  const bool may_be_prose = format_by_name(key) == FileFormat::kText || format_by_name(key) == FileFormat::kAuto;
  for (const std::string_view start : {"readme", "license", "licence"}) {
    if (may_be_prose && key.starts_with(start)) return false;
  }
  const FileFormat named = key.ends_with(".md") ? FileFormat::kAuto : format_by_name(key);
  return named != FileFormat::kAuto || format != FileFormat::kAuto;
}

void keep_only_data(std::vector<DataFile>& files, const FileChoice& choice, bool has_splits) {
  using Splits = std::vector<std::string_view>;
  const Splits splits =
      choice.evaluates ? Splits{"validation", "valid", "val", "dev", "eval", "test"} : Splits{"train"};
  std::vector<DataFile> listed = shards_among(files);
  if (listed.empty()) listed = saved_dataset_files(files, splits, has_splits);
  if (!listed.empty()) files = std::move(listed);
  const auto is_text = [](const DataFile& file) { return format_by_name(file.name) == FileFormat::kText; };
  const auto has_rows = [&](const DataFile& file) {
    return !is_text(file) && format_by_name(file.name) != FileFormat::kAuto;
  };
  if (std::ranges::any_of(files, has_rows)) std::erase_if(files, is_text);
  leave_out(files, choice);  // last, or a stray note would be all that is left to train on
}

}  // namespace trireme
