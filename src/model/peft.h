#pragma once

// LoRA adapters as the files of Hugging Face's PEFT.

#include <memory>
#include <string>

#include "model/file_tensors.h"
#include "model/weight_source.h"

namespace trireme {

inline constexpr const char* kAdapterConfigFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";
// Trireme's own: the model's config.json, under a name that does not hide the adapter from Transformers.
inline constexpr const char* kAdaptedConfigFile = "adapted_config.json";

// The text of adapter_config.json.
std::string adapter_config(const Architecture& architecture, const ParameterTable& table, const std::string& base);

// A tensor's name in an adapter's file, which also holds any of the model's own tensors that trained.
std::string name_in_adapter(const Parameter& parameter, const ParameterTable& table);

// Adds scale B A to a weight's elements from `first` on. `b` has the weight's rows from that element's row on.
void add_low_rank(std::span<float> values, int64_t first, std::span<const float> a, std::span<const float> b,
                  int64_t rank, float scale);

// Reads the weights of adapted projections with their adapters merged in.
ReadRows merging_adapters(const ParameterTable& table, const Lora& lora, ReadRows read);

// `base` with the adapter in `folder`. If the architecture has adapters, they must be just like these, and go on from
// their values; if not, these are merged into the weights. What does not fit is an InputError.
std::unique_ptr<WeightSource> adapted_weights(const Architecture& architecture, std::unique_ptr<WeightSource> base,
                                              const fs::path& folder);

}  // namespace trireme
