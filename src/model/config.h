#pragma once

#include <string>
#include <vector>

#include "base/dtype.h"
#include "model/architecture.h"

namespace trireme {

// What Trireme takes from a Hugging Face config.json.
struct ModelConfig {
  Architecture architecture;
  std::vector<int32_t> eos_ids;
  DType dtype = DType::kF32;  // that the config declares for its weights
  std::string text;           // all of it, as JSON
  std::string adapter_base;   // if a job ends by writing an adapter, the model that it is for
};

// A model type or a setting that Trireme does not compute is an InputError that names it.
ModelConfig read_model_config(const fs::path& path);
ModelConfig read_model_config(const Json& config);

// `eos_token_id`, which is absent, a number or a list; generation_config.json has one too.
std::vector<int32_t> read_eos_ids(const Json& config);

}  // namespace trireme
