#include "model/config.h"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "base/wording.h"
#include "model/llama.h"

namespace trireme {
namespace {

struct Family {
  std::string_view model_type;
  Architecture (*read)(const Json& config);
};

constexpr std::array kFamilies = {Family{"llama", read_llama}};

// Far above any real model, and low enough that no product of sizes overflows.
constexpr int64_t kLargestSize = int64_t{1} << 24;
constexpr double kMostParameters = 1e14;
constexpr int64_t kMostBlocks = 4096;

Architecture read_architecture(const Json& config) {
  const Json type = config["model_type"];
  std::vector<std::string> known;
  for (const Family& family : kFamilies) {
    if (type.string() == family.model_type) return family.read(config);
    known.emplace_back(family.model_type);
  }
  type.fail(fmt::format("the model type {} is not supported", type.shown()),
            "use a model of type " + list_of(known, "or"));
}

DType read_dtype(const Json& config) {
  const std::string name = config["dtype"].string_or(config["torch_dtype"].string_or("float32"));
  return name == "bfloat16" ? DType::kBF16 : (name == "float16" ? DType::kF16 : DType::kF32);
}

}  // namespace

ModelConfig read_model_config(const fs::path& path) {
  const Json config = Json::read(path, "correct the value, or use the config.json that came with the weights");
  ModelConfig model{read_architecture(config), read_eos_ids(config), read_dtype(config)};
  if (config["quantization_config"]) refuse_feature(config["quantization_config"], "a quantised model");

  const Architecture& a = model.architecture;
  const double per_block =
      static_cast<double>(a.width) * static_cast<double>(4 * a.heads * a.head_size + 3 * a.mlp_width);
  if (a.blocks > kMostBlocks || per_block * static_cast<double>(a.blocks) > kMostParameters) {
    config.fail(fmt::format("the model has more than {} blocks or {:g} parameters", kMostBlocks, kMostParameters));
  }
  return model;
}

std::vector<int32_t> read_eos_ids(const Json& config) {
  const Json value = config["eos_token_id"];
  std::vector<int32_t> ids;
  for (const Json& id : value.is_array() ? value.items() : std::vector{value}) {
    if (!id) continue;
    if (id.integer() < 0 || id.integer() > std::numeric_limits<int32_t>::max())
      id.fail(id.shown() + " is not a token id");
    ids.push_back(static_cast<int32_t>(id.integer()));
  }
  return ids;
}

int64_t read_size(const Json& value, std::optional<int64_t> fallback) {
  const int64_t size = fallback ? value.integer_or(*fallback) : value.integer();
  if (size < 1 || size > kLargestSize)
    value.fail(fmt::format("{} is not between 1 and {}", size, format_count(kLargestSize)));
  return size;
}

void refuse_feature(const Json& value, std::string_view feature) {
  value.fail(fmt::format("{} asks for {}, which is not supported", value.shown(), feature),
             "use a model without it, or remove the key from a copy of the config if you can do without");
}

}  // namespace trireme
