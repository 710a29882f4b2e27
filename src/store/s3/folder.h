#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/s3/address.h"
#include "store/s3/cache.h"

namespace trireme {

// The files under s3://bucket/prefix as they were at the first look-up, in a local folder that fills on demand.
class S3Folder {
 public:
  // Makes no request yet.
  S3Folder(const S3Url& url, OnDownload on_download);

  bool has(std::string_view file) { return find(file) != nullptr; }
  // The names of the files below a subfolder, from the top.
  std::vector<std::string> list(const std::string& subfolder);
  // Puts a file that it has in folder(). The name must be safe in a path.
  void fetch(std::string_view file);
  // A prefix with nothing under it is an InputError.
  const fs::path& folder();

 private:
  const ListedFile* find(std::string_view file);

  S3Cache cache_;
  std::string prefix_;
  Listing objects_;
  std::optional<fs::path> folder_;  // set with `objects_`
};

}  // namespace trireme
