#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/json.h"
#include "model/architecture.h"

namespace trireme {

// What Trireme takes from a Hugging Face config.json.
struct ModelConfig {
  Architecture architecture;
  std::vector<int32_t> eos_ids;
  DType dtype = DType::kF32;  // that the config declares for its weights
  std::string text;           // all of it, as JSON
  std::string adapter_base;   // the model that a job's adapter is for; empty if it can write none
};

// A model type or a setting that Trireme does not compute is an InputError that names it.
ModelConfig read_model_config(const fs::path& path);
ModelConfig read_model_config(const Json& config);

// The part of a config that describes the text model: all of it, or a multimodal wrapper's `text_config`.
Json text_config(const Json& config);
nlohmann::json& text_config(nlohmann::json& config);

// As in families/rope_config.h, for the family of `config`.
void copy_rope(const nlohmann::json& source, nlohmann::json& config);
bool change_rope(const nlohmann::json& source, const nlohmann::json& changes, nlohmann::json& config);

// The entry of `architectures` that has a head for scores or classes, as LlamaForSequenceClassification.
std::optional<Json> scoring_class(const Json& config);

// The family's `model_type`, or one that Transformers does not know if it would compute the model wrongly.
std::string exported_model_type(const Architecture& architecture);
// The config.json to write beside weights of this dtype, from which Transformers 4 and 5 build the same model.
// That of an adapter still says how its base is quantised.
std::string exported_config(const std::string& text, DType dtype, bool has_classifier, bool is_adapters = false);

// An export has this key if its weights are NF4's values plus what was trained, which NF4 would round away again.
inline constexpr const char* kExpandedKey = "trireme_expanded_from_nf4";

// `eos_token_id`, which is absent, a number or a list; generation_config.json has one too.
std::vector<int32_t> read_eos_ids(const Json& config);

}  // namespace trireme
