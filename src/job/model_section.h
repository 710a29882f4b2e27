#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "job/auto.h"
#include "model/architecture.h"

namespace trireme {

// What a LoRA run writes. With kBoth, model/ is merged and the adapter goes to adapter/.
enum class LoraExport { kAdapter, kMerged, kBoth };

// What becomes of the blocks' matrices. The last expands those that are stored quantised, so that they can train.
enum class Quantize { kAsStored, kToNf4, kDequantize };

// The job's `model` keys, with their defaults.
struct ModelSection {
  std::string source;  // a folder or a Hub name; empty if `config` says all
  bool pretrained = true;
  std::string tokenizer;  // empty for the model's own
  std::vector<std::string> added_tokens;
  std::string pad_token;
  std::string config;  // a JSON object of changes to config.json, or empty; with a model_type, a whole config
  bool extrapolate = false;
  std::map<std::string, int64_t> channels;
  Quantize quantize = Quantize::kAsStored;
  Lora lora;  // without its tokens, which are a key of their own
  Auto<std::vector<int32_t>> trainable_tokens;
  bool adapts_all_experts = true;  // model.expert_adapters
  // Nothing if the config decides; else the weight, or nothing for the config's.
  std::optional<Auto<double>> balancing_loss;
  std::vector<std::string> freeze;
  bool verify_base = true;
  Auto<LoraExport> export_lora;  // export.lora
  std::string resumed_config;    // no key: the config.json in the checkpoint that the run resumes from, if any

  bool needs_source() const { return pretrained || config.empty(); }
};

}  // namespace trireme
