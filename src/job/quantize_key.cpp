#include "job/quantize_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/log.h"
#include "model/tensor_match.h"

namespace trireme {
namespace {

constexpr const char* kQuantizationKey = "quantization_config";

bool has_quantized(const Architecture& architecture) {
  return std::ranges::any_of(ParameterTable(architecture, 1).parameters(),
                             [](const Parameter* parameter) { return static_cast<bool>(parameter->format); });
}

}  // namespace

void describe_quantization(const Job& job, const Architecture& before, ModelOrigin* origin, bool is_plan,
                           nlohmann::json& config) {
  Architecture stored = before;
  if (!job.model.pretrained) stored.quantization = {};
  nlohmann::json& holder = config.contains(kQuantizationKey) ? config : text_config(config);

  // The config's list of skipped modules cannot say whether bitsandbytes was given the experts, and may be stale.
  if (stored.quantization && origin != nullptr && origin->base_is_quantized()) {
    const bool may_download = !is_plan && is_nf4(stored.quantization.format) && stored.experts() > 0;
    if (const std::vector<std::string> names = origin->base_tensor_names(may_download); !names.empty()) {
      stored.quantization.skipped.clear();
      stored.quantization.skipped = not_stored_quantized(stored, names);
      set_skipped(holder[kQuantizationKey], stored.quantization.skipped);
    }
  }
  const bool is_quantized = stored.quantization && has_quantized(stored);
  const bool quantizes =
      job.model.quantize == Quantize::kToNf4 && !(is_quantized && is_nf4(stored.quantization.format));
  if (quantizes && job.model.pretrained && config.value(kExpandedKey, nlohmann::json()) == true) {
    throw InputError(job.place_of("model.quantize"),
                     "the model's weights are NF4's values plus what was trained, which quantising would round away",
                     fmt::format("name the run's adapter/ as the model, or leave the quantisation out; if it has been "
                                 "trained in full since, add model.config.{}=false",
                                 kExpandedKey));
  }
  if (quantizes || !is_quantized) holder.erase(kQuantizationKey);
  if (quantizes) config[kQuantizationKey] = nf4_config();
}

void choose_packing(const Job& job, ModelOrigin* origin, bool only_runs, Architecture& architecture) {
  Quantization& quantization = architecture.quantization;
  quantization.stays_packed = !quantization || job.model.quantize != Quantize::kDequantize;
  if (!quantization || !quantization.stays_packed || architecture.lora || origin == nullptr || !origin->adapter())
    return;
  if (only_runs) {
    architecture.lora = origin->saved_lora(architecture);
    architecture.lora.only_runs = true;
  } else {
    log::info("the weights in {} are expanded, to merge the adapter into them", name_of(quantization.format));
    quantization.stays_packed = false;
  }
}

void require_frozen_quantization(const Job& job, const Architecture& architecture) {
  if (!architecture.quantization || job.model.quantize == Quantize::kDequantize) return;
  Architecture other = architecture;
  other.quantization.stays_packed = true;
  std::set<std::string> frozen;
  const ParameterTable packed(other, 1);
  for (const Parameter* parameter : packed.parameters()) {
    if (!parameter->trains) frozen.insert(parameter->name);
  }
  other.quantization.stays_packed = false;
  const ParameterTable expanded(other, 1);
  for (const Parameter* parameter : expanded.parameters()) {
    if (!parameter->trains || !frozen.contains(parameter->name)) continue;
    const bool is_asked = job.model.quantize == Quantize::kToNf4;
    throw InputError(
        job.place_of(is_asked ? "model.quantize" : "model.source"),
        fmt::format("weights in {} cannot train, and the job trains {}", name_of(other.quantization.format),
                    parameter->name),
        fmt::format("{}; or, to train them in full, {}",
                    architecture.lora ? "take it out of model.freeze" : "add model.lora.rank=16, for QLoRA",
                    is_asked ? "remove model.quantize" : "add model.quantize=dequantize"));
  }
}

}  // namespace trireme
