#pragma once

// The small files of a PEFT adapter.

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/base_hasher.h"

namespace trireme {

inline constexpr const char* kAdapterConfigFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";
// Trireme's own: the model's config.json, under a name that does not hide the adapter from Transformers.
inline constexpr const char* kAdaptedConfigFile = "adapted_config.json";
// Trireme's own: the hashes of the base's frozen weights. PEFT warns of unknown keys in its config.
inline constexpr const char* kBaseHashesFile = "base_hashes.json";

// By this key of `rank_pattern` and `alpha_pattern`, PEFT doubles the rank for the experts' gates and ups.
inline constexpr const char* kExpertsGateUpPattern = R"(.*\.gate_up_proj)";

// What adapter_config.json says about an adapter for a model with these names.
struct AdapterConfig {
  // Anything but plain LoRA is an InputError.
  AdapterConfig(const fs::path& path, const Architecture& base);

  Lora lora;                                               // its `tokens` are those of either table
  std::map<std::string, std::vector<int32_t>> token_rows;  // by table's module, in the order of the file's rows
  bool doubles_experts_rank = false;
  bool adapts_experts_down = false;
  bool unties = false;  // PEFT adapts the head alone, and trains a copy of a table unless told to keep it tied
};

std::string base_hashes_text(const TensorHashes& hashes);
TensorHashes read_base_hashes(const fs::path& path);

}  // namespace trireme
