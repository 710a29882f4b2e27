#include "store/weight_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "store/weight_layout.h"

namespace trireme {
namespace {

constexpr const char* kMixedVersions = "the files may be from different saves; copy or download the whole model again";

// A dangling link counts, so that opening it reports the link rather than a folder with no weights.
bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

WeightFiles WeightFiles::open(const fs::path& folder) {
  WeightFiles weights;
  const auto has = [&](std::string_view name) { return is_listed(folder / name); };
  if (has(kSingleWeightsFile)) {
    weights.add_file(folder / kSingleWeightsFile);
  } else if (has(kShardIndexFile)) {
    weights.add_shards(folder / kShardIndexFile);
  } else {
    throw no_weights_error(folder.string(), std::ranges::any_of(kPickleWeightsFiles, has));
  }
  return weights;
}

void WeightFiles::add_file(const fs::path& path) {
  for (const StoredTensor& tensor : files_.emplace_back(path).tensors()) {
    if (!positions_.emplace(tensor.name, Position{files_.size() - 1, tensors_.size()}).second) {
      throw InputError(fmt::format("{}: {}", path.string(), shorten(tensor.name, 120)),
                       fmt::format("{} holds this tensor too", file_of(tensor).filename().string()), kMixedVersions);
    }
    tensors_.push_back(tensor);
  }
}

void WeightFiles::add_shards(const fs::path& index_path) {
  const ShardIndex index = ShardIndex::read(index_path);
  const fs::path folder = index_path.parent_path();
  for (const std::string& shard : index.shards()) {
    if (!is_listed(folder / shard)) {
      throw InputError(index_path.string(), fmt::format("the shard {} is missing", shorten(shard, 120)),
                       "copy or download the whole model again");
    }
    add_file(folder / shard);
  }

  const auto disagreement = [&](std::string_view tensor, std::string_view problem) {
    return InputError(fmt::format("{}: weight_map.{}", index_path.string(), shorten(tensor, 120)), problem,
                      kMixedVersions);
  };
  for (const auto& [name, shard] : index.shard_of_tensor) {
    const StoredTensor* tensor = find(name);
    if (tensor == nullptr || file_of(*tensor) != folder / shard) {
      throw disagreement(name, fmt::format("{} does not hold this tensor", shard));
    }
  }
  for (const StoredTensor& tensor : tensors_) {
    if (!index.shard_of_tensor.contains(tensor.name)) {
      throw disagreement(tensor.name, fmt::format("missing, though {} holds it", file_of(tensor).filename().string()));
    }
  }
}

const StoredTensor* WeightFiles::find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &tensors_[found->second.tensor];
}

const fs::path& WeightFiles::file_of(const StoredTensor& tensor) const { return holder_of(tensor).path(); }

void WeightFiles::read(const StoredTensor& tensor, int64_t first_element, int64_t count, void* to) const {
  holder_of(tensor).read(tensor, first_element, count, to);
}

const SafetensorsFile& WeightFiles::holder_of(const StoredTensor& tensor) const {
  const auto found = positions_.find(tensor.name);
  expect(found != positions_.end(), "the tensor is one of these files'");
  return files_[found->second.file];
}

}  // namespace trireme
