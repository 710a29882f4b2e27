#pragma once

// The files in which Transformers keeps a model's weights.

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"

namespace trireme {

inline constexpr std::string_view kSingleWeightsFile = "model.safetensors";
inline constexpr std::string_view kShardIndexFile = "model.safetensors.index.json";
inline constexpr std::array<std::string_view, 2> kPickleWeightsFiles = {"pytorch_model.bin",
                                                                        "pytorch_model.bin.index.json"};

struct ShardIndex {
  // Throws InputError unless it names at least one shard, and only shards inside its own folder.
  static ShardIndex read(const fs::path& path);

  std::vector<std::string> shards() const;  // sorted, each once

  std::map<std::string, std::string> shard_of_tensor;
};

// For a folder or Hub repository that holds no safetensors.
InputError no_weights_error(std::string_view source, bool has_pickle_weights);

}  // namespace trireme
