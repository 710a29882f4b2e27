#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "store/progress.h"

namespace trireme {

class HubSnapshot;
class S3Folder;
struct HubSettings;

// "owner/model" or "model", with an optional "@revision". Many relative paths look like this too.
bool looks_like_hub_name(std::string_view text);

// Where a model's files come from: a folder, s3://bucket/prefix by way of Trireme's cache, or one commit of a Hub
// repository by way of the Hugging Face cache.
//
// A model that is missing, refused, or out of reach with nothing cached throws InputError, and a download that keeps
// failing RunError. If the Hub cannot be used but the cache can, that is a warning, and `find` sees only the cache.
// Copies share their commit. Processes may share a cache, but threads may not share a ModelSource.
class ModelSource {
 public:
  // An s3:// URL or an existing folder, else a Hub name; anything else is an InputError. Makes no request yet.
  ModelSource(std::string name_or_folder, OnDownload on_download);
  // With these settings in place of the environment's.
  ModelSource(std::string name_or_folder, OnDownload on_download, const HubSettings& settings);

  const std::string& name() const { return name_; }
  // The same, but a Hub name ends in "@COMMIT", so that it always leads to these files.
  std::string pinned_name();

  // The local path of the file, downloading it if need be; nothing if the source has no such file.
  std::optional<fs::path> find(std::string_view file);
  // The same, but absence is an InputError.
  fs::path require(std::string_view file);
  // Finds each file, and returns the folder that holds those that exist.
  fs::path fetch(std::span<const std::string> files);
  // The files in a subfolder, as `find` takes their names, sorted. None if the Hub cannot be asked for its list.
  std::vector<std::string> list(const std::string& subfolder);
  // Fetches model.safetensors, or the index and its shards, and returns the folder for WeightFiles::open.
  fs::path fetch_weights();
  // The names of those files' tensors; none if there are no weights, or only a download of them could tell.
  std::vector<std::string> tensor_names(bool may_download);

 private:
  void open(OnDownload on_download, const std::function<HubSettings()>& hub_settings);
  std::optional<fs::path> locate(std::string_view file, bool required);
  bool has(std::string_view file);
  fs::path folder();

  std::string name_;
  // At most one is set, and neither for a folder.
  std::shared_ptr<HubSnapshot> hub_;
  std::shared_ptr<S3Folder> s3_;
};

}  // namespace trireme
