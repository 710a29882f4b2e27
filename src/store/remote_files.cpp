#include "store/remote_files.h"

#include <fmt/format.h>

#include <optional>

#include "base/error.h"
#include "base/wording.h"
#include "store/glob.h"
#include "store/hub/snapshot.h"
#include "store/s3/address.h"
#include "store/s3/cache.h"
#include "store/storage.h"

namespace trireme {
namespace {

// How to look around a bucket or a repository.
struct Tree {
  std::function<std::optional<ListedFile>(const std::string& name)> find;
  // At least the files whose names start with `prefix`, sorted.
  std::function<Listing(const std::string& prefix, Depth)> list;
};

// Reads `path` as a glob, a file and a folder in turn, since a name may itself hold brackets. Empty if it is none.
Listing select_files(const Tree& tree, const std::string& path, const std::string& source, const FileFilter& wanted) {
  if (const Glob glob(path); glob.has_wildcards()) {
    Listing files = tree.list(glob.prefix(), glob.depth());
    std::erase_if(files, [&](const ListedFile& file) { return !glob.matches(file.name); });
    if (!files.empty()) return files;
  }
  const bool is_folder = path.empty() || path.ends_with('/');
  if (const auto file = is_folder ? std::nullopt : tree.find(path)) return {*file};

  const std::string folder = is_folder ? path : path + "/";
  Listing files;
  std::vector<std::string> others;
  for (const ListedFile& file : tree.list(folder, Depth::kAnyDepth)) {
    if (!file.name.starts_with(folder)) continue;
    const std::string name = file.name.substr(folder.size());
    if (wanted(name)) {
      files.push_back(file);
    } else {
      others.push_back(shorten(name));
    }
  }
  if (files.empty() && !others.empty()) {
    throw InputError(source, "the folder holds no data file, only " + list_of(others, "and", 5),
                     "name the files, or a glob such as 'folder/*/*.jsonl'");
  }
  return files;
}

std::vector<RemoteFile> fetch_from_s3(const std::string& source, const FileFilter& wanted,
                                      const OnDownload& on_download) {
  const S3Url url = S3Url::parse(source);
  S3Cache cache(url.bucket, S3Settings::from_environment(), on_download);
  // A data file's name is tried as a folder's only because it could not be read.
  const auto list = [&](const std::string& prefix, Depth depth) {
    try {
      return cache.list(prefix, depth);
    } catch (const InputError&) {
      if (!fs::path(url.key).extension().empty()) cache.throw_any_denial();
      throw;
    }
  };
  const Tree tree{std::bind_front(&S3Cache::find, &cache), list};
  std::vector<RemoteFile> files;
  for (const ListedFile& object : select_files(tree, url.key, source, wanted)) {
    files.push_back({cache.location(object.name), cache.fetch(object)});
  }
  if (files.empty()) {
    cache.throw_any_denial();
    throw InputError(source, "no file in the bucket matches", "check the name with `aws s3 ls`");
  }
  return files;
}

std::vector<RemoteFile> fetch_from_hub(const std::string& source, const FileFilter& wanted,
                                       const OnDownload& on_download) {
  const DatasetUrl url = DatasetUrl::parse(source);
  HubSnapshot snapshot(url.name, HubSettings::from_environment(), on_download);
  const Tree tree{
      [&](const std::string& name) { return snapshot.has(name) ? std::optional(ListedFile{name}) : std::nullopt; },
      [&](const std::string& prefix, Depth depth) {
        const size_t slash = prefix.rfind('/');
        return snapshot.list(slash == std::string::npos ? "" : prefix.substr(0, slash), depth);
      }};
  std::vector<RemoteFile> files;
  for (const ListedFile& file : select_files(tree, url.path, source, wanted))
    files.push_back({fmt::format("{}/{}", url.name.shown(), file.name), snapshot.fetch_listed(file.name)});
  if (files.empty()) {
    throw InputError(source, "no file in the data set matches", "check the name on the data set's page, under Files");
  }
  return files;
}

}  // namespace

bool is_url(std::string_view source) {
  const size_t end = source.find("://");
  return end != std::string_view::npos && source.find('/') > end;
}

bool is_remote(std::string_view source) { return is_s3_url(source) || source.starts_with("hf://"); }

std::vector<RemoteFile> fetch_remote_files(const std::string& source, const FileFilter& wanted,
                                           const OnDownload& on_download) {
  return is_s3_url(source) ? fetch_from_s3(source, wanted, on_download) : fetch_from_hub(source, wanted, on_download);
}

}  // namespace trireme
