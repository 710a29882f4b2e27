#include "store/model_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/wording.h"
#include "store/hub/snapshot.h"
#include "store/s3/folder.h"
#include "store/safetensors.h"
#include "store/storage.h"
#include "store/weight_layout.h"
#include "store/words.h"

namespace trireme {
namespace {

// Nothing for a folder.
std::optional<HubName> hub_name_of(const std::string& source) {
  std::error_code error;
  const fs::file_status status = fs::status(expand_home(source), error);
  if (fs::is_directory(status)) return std::nullopt;
  if (fs::exists(status)) {
    throw InputError(source, "this is a file, not a model's folder", "name the folder that holds config.json");
  }
  if (std::optional<HubName> name = HubName::parse(source)) return name;
  throw InputError(source, fmt::format("this is neither a folder ({}) nor a Hub name", error.message()),
                   "give the folder that holds config.json, or a name such as HuggingFaceTB/SmolLM2-135M");
}

}  // namespace

bool looks_like_hub_name(std::string_view text) { return HubName::parse(text).has_value(); }

ModelSource::ModelSource(std::string name_or_folder, OnDownload on_download) : name_(std::move(name_or_folder)) {
  open(std::move(on_download), HubSettings::from_environment);
}

ModelSource::ModelSource(std::string name_or_folder, OnDownload on_download, const HubSettings& settings)
    : name_(std::move(name_or_folder)) {
  open(std::move(on_download), [&] { return settings; });
}

void ModelSource::open(OnDownload on_download, const std::function<HubSettings()>& hub_settings) {
  if (is_s3_url(name_)) {
    s3_ = std::make_shared<S3Folder>(S3Url::parse(name_), std::move(on_download));
  } else if (const std::optional<HubName> name = hub_name_of(name_)) {
    hub_ = std::make_shared<HubSnapshot>(*name, hub_settings(), std::move(on_download));
  }
}

std::string ModelSource::pinned_name() {
  return hub_ ? name_.substr(0, name_.find('@')) + "@" + folder().filename().string() : name_;
}

std::vector<std::string> ModelSource::list(const std::string& subfolder) {
  if (s3_) return s3_->list(subfolder);
  std::vector<std::string> names;
  try {
    for (ListedFile& file : hub_ ? hub_->list(subfolder, Depth::kOneLevel) : Listing())
      names.push_back(std::move(file.name));
  } catch (const Error&) {
    // Offline, or behind a mirror with no lists, the cache's files stand in.
  }
  if (!names.empty()) return names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder() / subfolder, absent)) {
    if (entry.is_regular_file(absent)) names.push_back(subfolder + "/" + entry.path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<fs::path> ModelSource::find(std::string_view file) { return locate(file, /*required=*/false); }

fs::path ModelSource::require(std::string_view file) {
  if (std::optional<fs::path> path = locate(file, /*required=*/true)) return std::move(*path);
  folder();  // if the whole repository is missing, this says so
  if (std::error_code absent; !hub_ && !s3_ && fs::exists(folder() / "model" / file, absent)) {
    throw InputError(name_, fmt::format("the folder has no {}, but its model/ has", shorten(file, 120)),
                     "name " + (folder() / "model").string());
  }
  throw InputError(name_, fmt::format("the {} has no {}", hub_ ? "repository" : "folder", shorten(file, 120)),
                   "name a complete model in the Hugging Face format, as save_pretrained writes it");
}

fs::path ModelSource::fetch(std::span<const std::string> files) {
  for (const std::string& file : files) find(file);
  return folder();
}

fs::path ModelSource::fetch_weights() {
  // Either layout will do, so neither is insisted on before both have been looked for.
  for (const bool required : {false, true}) {
    if (locate(kSingleWeightsFile, required)) return folder();
    if (const std::optional<fs::path> index = locate(kShardIndexFile, required)) {
      for (const std::string& shard : ShardIndex::read(*index).shards()) require(shard);
      return folder();
    }
  }
  throw no_weights_error(name_, std::ranges::any_of(kPickleWeightsFiles, [&](auto file) { return has(file); }));
}

std::vector<std::string> ModelSource::tensor_names(bool may_download) {
  std::vector<std::string> names;
  if (const auto file = may_download || (!hub_ && !s3_) ? find(kSingleWeightsFile) : std::nullopt) {
    const SafetensorsFile weights(*file);
    for (const StoredTensor& tensor : weights.tensors()) names.push_back(tensor.name);
  } else if (const std::optional<fs::path> index = find(kShardIndexFile)) {
    for (const auto& entry : ShardIndex::read(*index).shard_of_tensor) names.push_back(entry.first);
  }
  return names;
}

std::optional<fs::path> ModelSource::locate(std::string_view file, bool required) {
  if (!stays_inside_folder(file)) {
    throw InputError(name_, fmt::format("\"{}\" is not a file inside the model's folder", shorten(file)),
                     "name the file without a leading slash or \"..\"");
  }
  using Need = HubSnapshot::Need;
  if (hub_ ? !hub_->fetch(file, required ? Need::kRequired : Need::kOptional) : !has(file)) return std::nullopt;
  if (s3_) s3_->fetch(file);
  return folder() / file;
}

bool ModelSource::has(std::string_view file) {
  if (hub_) return hub_->has(file);
  if (s3_) return s3_->has(file);
  // A dangling link or an unreadable folder counts, so that reading the file gives the true reason.
  std::error_code ignored;
  return fs::symlink_status(folder() / file, ignored).type() != fs::file_type::not_found;
}

fs::path ModelSource::folder() {
  if (hub_) return hub_->folder();
  return s3_ ? s3_->folder() : expand_home(name_);
}

}  // namespace trireme
