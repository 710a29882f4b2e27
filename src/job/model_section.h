#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "job/auto.h"
#include "model/architecture.h"

namespace trireme {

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
  Lora lora;
  std::vector<std::string> freeze;
  Auto<bool> export_adapter;  // export.lora

  bool needs_source() const { return pretrained || config.empty(); }
};

}  // namespace trireme
