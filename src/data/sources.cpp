#include "data/sources.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>

#include "base/error.h"

namespace trireme {
namespace {

std::vector<fs::path> files_in_folder(const fs::path& folder, std::string_view key) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool json_lines =
        path.extension() == ".jsonl" || path.extension() == ".ndjson" || path.extension() == ".json";
    if (json_lines && !path.filename().string().starts_with('.')) files.push_back(path);
  }
  if (error) {
    throw InputError(key, fmt::format("cannot list {}: {}", folder.string(), error.message()), "check its permissions");
  }
  if (files.empty()) {
    throw InputError(key, fmt::format("the folder {} holds no .jsonl, .ndjson or .json file", folder.string()),
                     "name the files, or a glob such as 'folder/*/*.jsonl'");
  }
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

std::vector<fs::path> files_matching(const fs::path& source, std::string_view key) {
  glob_t matches{};
  ::glob(glob_pattern(source).c_str(), GLOB_NOSORT, nullptr, &matches);
  std::vector<fs::path> files(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  ::globfree(&matches);
  if (files.empty()) {
    throw InputError(key, "no file matches " + source.string(),
                     "paths in a job file are relative to that file, and on the command line to the current folder");
  }
  return files;
}

}  // namespace

std::vector<fs::path> find_data_files(std::span<const fs::path> sources, std::string_view key) {
  std::vector<fs::path> files;
  for (const fs::path& source : sources) {
    std::error_code ignored;
    std::vector<fs::path> found =
        fs::is_directory(source, ignored) ? files_in_folder(source, key) : files_matching(source, key);
    std::ranges::sort(found);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

}  // namespace trireme
