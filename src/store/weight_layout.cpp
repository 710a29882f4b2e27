#include "store/weight_layout.h"

#include <fmt/format.h>

#include <set>

#include "base/json.h"
#include "store/words.h"

namespace trireme {

ShardIndex ShardIndex::read(const fs::path& path) {
  const Json weight_map = Json::read(path, "the index is damaged; copy or download the model again")["weight_map"];
  ShardIndex index;
  for (const std::string& tensor : weight_map.keys()) {
    const Json shard = weight_map[tensor];
    if (!stays_inside_folder(shard.string())) {
      shard.fail(shard.shown() + " is not a file inside the model's folder",
                 "keep the shards beside the index and name them without a path");
    }
    index.shard_of_tensor.emplace(tensor, shard.string());
  }
  if (index.shard_of_tensor.empty()) weight_map.fail("it lists no tensors");
  return index;
}

std::vector<std::string> ShardIndex::shards() const {
  std::set<std::string> names;
  for (const auto& [tensor, shard] : shard_of_tensor) names.insert(shard);
  return {names.begin(), names.end()};
}

InputError no_weights_error(std::string_view source, bool has_pickle_weights) {
  if (has_pickle_weights) {
    return {source,
            "the weights are in PyTorch's pickle format (pytorch_model.bin), and Trireme reads only safetensors",
            "convert them once in Python, with transformers.AutoModelForCausalLM.from_pretrained(SOURCE)"
            ".save_pretrained(FOLDER) (AutoModelForMaskedLM for BERT and RoBERTa), copy the tokenizer's files there, "
            "and use that folder"};
  }
  return {source, fmt::format("found neither {} nor {}", kSingleWeightsFile, kShardIndexFile),
          "name a model with safetensors weights, or set model.init=random to train from scratch"};
}

}  // namespace trireme
