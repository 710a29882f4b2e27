#include "job/data_files.h"

#include <optional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/files/formats.h"
#include "data/sources.h"
#include "job/data_messages.h"
#include "job/dataset_splits.h"
#include "store/remote_files.h"

namespace trireme {
namespace {

std::vector<DataFile> files_of(const fs::path& source, const FileChoice& choice, const std::string& place,
                               const OnDownload& on_download) {
  if (!is_remote(source.string())) return find_data_files(source, place, choice);
  if (source.string().starts_with("hf://")) {
    if (const DatasetUrl url = DatasetUrl::parse(source.string()); !url.split.empty())
      return fetch_split(url, on_download);
  }
  bool is_folder = false;
  const auto wanted = [&](std::string_view name) {
    is_folder = true;
    return is_data_file(name, choice.format);
  };
  std::vector<DataFile> files;
  for (const RemoteFile& file : fetch_remote_files(source.string(), wanted, on_download))
    files.push_back({file.url, file.path});
  const bool is_named_outright = files.size() == 1 && source.string().find_first_of("*?[") == std::string::npos;
  if (is_folder) {
    keep_only_data(files, choice);
  } else if (!is_named_outright && choice.leaves_out) {
    std::erase_if(files, choice.leaves_out);
  }
  return files;
}

// The same for every path that leads to a file.
fs::path identity_of(const DataFile& file) {
  std::error_code error;
  const fs::path real = fs::canonical(file.path, error);
  return is_remote(file.name) || error ? fs::path(file.name) : real;
}

// A local source holds no remote file, so a plan still downloads nothing.
std::set<fs::path> evaluation_files(const Job& job, const fs::path& train_source, const OnDownload& on_download) {
  std::set<fs::path> files;
  for (const fs::path& source : job.data.eval) {
    if (source / "" == train_source / "" || is_remote(source.string()) != is_remote(train_source.string())) continue;
    try {
      for (const DataFile& file : files_of(source, {job.data.format, /*evaluates=*/true}, "", on_download))
        files.insert(identity_of(file));
    } catch (const InputError&) {
      // A command that needs this source reports it.
    }
  }
  return files;
}

}  // namespace

std::vector<DataFile> files_of_set(const Job& job, std::span<const fs::path> sources, bool evaluates,
                                   const std::string& place, const OnDownload& on_download) {
  std::vector<DataFile> all;
  for (const fs::path& source : sources) {
    std::optional<std::set<fs::path>> evaluated;  // listed only for a folder or a glob
    std::vector<std::string> left_out;
    const auto leaves_out = [&](const DataFile& file) {
      if (!job.data.since(2)) return format_by_name(file.name) == FileFormat::kArrow;
      if (evaluates) return false;
      if (!evaluated) evaluated = evaluation_files(job, source, on_download);
      if (!evaluated->contains(identity_of(file))) return false;
      left_out.push_back(fs::path(file.name).filename());
      return true;
    };
    const std::vector<DataFile> files = files_of(source, {job.data.format, evaluates, leaves_out}, place, on_download);
    if (files.empty() && left_out.empty())
      throw InputError(place, source.string() + " has only Arrow files", "remove data.version, or name the files");
    if (files.empty()) {
      throw InputError(place, fmt::format("every file of {} is in data.eval, so none is left", source.string()),
                       "give data.eval other files; or to use a file for both, name it outright in data.train");
    }
    if (!left_out.empty())
      log::info("{} is trained on without {}, which data.eval has", source.string(), list_of(left_out, "and", 6));
    log_files(source.string(), files);
    all.insert(all.end(), files.begin(), files.end());
  }
  return all;
}

bool has_training_files(const Job& job) {
  try {
    for (const fs::path& source : job.data.train) {
      if (!is_remote(source.string())) find_data_files(source, "", {job.data.format});
    }
    return !job.data.train.empty();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace trireme
