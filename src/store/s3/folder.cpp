#include "store/s3/folder.h"

#include <algorithm>
#include <utility>

namespace trireme {

S3Folder::S3Folder(const S3Url& url, OnDownload on_download)
    : cache_(url.bucket, S3Settings::from_environment(), std::move(on_download)), prefix_(url.as_folder()) {}

void S3Folder::fetch(std::string_view file) {
  const ListedFile* object = find(file);
  expect(object != nullptr, "only a file that is listed is fetched");
  cache_.fetch_as(*object, folder() / file);
}

std::vector<std::string> S3Folder::list(const std::string& subfolder) {
  folder();
  std::vector<std::string> names;
  for (const ListedFile& object : objects_) {
    if (object.name.starts_with(prefix_ + subfolder + "/")) names.push_back(object.name.substr(prefix_.size()));
  }
  return names;
}

const fs::path& S3Folder::folder() {
  if (folder_) return *folder_;
  objects_ = cache_.list(prefix_, Depth::kAnyDepth);
  if (objects_.empty()) {
    throw InputError(cache_.location(prefix_), "the bucket has nothing under this prefix",
                     "name the folder that holds the model's files, as `aws s3 ls` shows it");
  }
  return folder_.emplace(cache_.folder_for(objects_));
}

const ListedFile* S3Folder::find(std::string_view file) {
  folder();
  const auto found = std::ranges::find(objects_, prefix_ + std::string(file), &ListedFile::name);
  return found == objects_.end() ? nullptr : &*found;
}

}  // namespace trireme
