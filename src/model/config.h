#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "model/architecture.h"

namespace trireme {

// What Trireme takes from a Hugging Face config.json.
struct ModelConfig {
  Architecture architecture;
  std::vector<int32_t> eos_ids;
  DType dtype = DType::kF32;  // that the config declares for its weights
};

// A model type or a setting that Trireme does not compute is an InputError that names it.
ModelConfig read_model_config(const fs::path& path);

// `eos_token_id`, which is absent, a number or a list; generation_config.json has one too.
std::vector<int32_t> read_eos_ids(const Json& config);

// For the families' readers. With no fallback, the size is required.
int64_t read_size(const Json& value, std::optional<int64_t> fallback = std::nullopt);
[[noreturn]] void refuse_feature(const Json& value, std::string_view feature);

}  // namespace trireme
