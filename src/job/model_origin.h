#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/adapter_config.h"
#include "model/config.h"
#include "model/weight_source.h"
#include "store/model_source.h"

namespace trireme {

// Where a model comes from: a ModelSource that holds all of it, or one that holds a PEFT adapter and names its base.
// Without an adapter, the source is its own base.
class ModelOrigin {
 public:
  // See BaseHasher for `verifies_base`.
  ModelOrigin(const std::string& name, bool verifies_base, const OnDownload& on_download);

  const fs::path& config_file() const { return config_file_; }
  const std::optional<AdapterConfig>& adapter() const { return adapter_; }
  // Whether PEFT would part the tied tables of that config as it loads the adapter.
  bool is_untied_by_adapter() const { return is_untied_; }

  // What an adapter that is trained from here names as its base, and what PEFT would find there.
  std::string base_name() { return base().pinned_name(); }
  Json base_config();
  bool base_is_quantized();
  // As in ModelSource.
  std::vector<std::string> base_tensor_names(bool may_download) { return base().tensor_names(may_download); }
  // Of the source's own adapter.
  Lora saved_lora(const Architecture& architecture);
  // The ids at which Transformers stops: those of generation_config.json, or else of config.json.
  std::vector<int32_t> base_eos_ids();

  // As in ModelSource. An adapter's own files come before its base's.
  std::optional<fs::path> find(std::string_view file);
  fs::path fetch(std::span<const std::string> files);
  std::vector<std::string> list(const std::string& subfolder);

  // Fetches them if need be. See pretrained_weights and adapted_weights. `precision` is that in which they will be
  // held.
  std::unique_ptr<WeightSource> weights(const Architecture& architecture, uint64_t seed, DType precision);
  // It sees what all those sources read from the base's files.
  BaseHasher& hasher() { return *hasher_; }

 private:
  ModelSource& base() { return base_ ? *base_ : own_; }

  ModelSource own_;
  std::optional<ModelSource> base_;
  fs::path config_file_;
  std::optional<AdapterConfig> adapter_;
  bool is_untied_ = false;
  std::unique_ptr<BaseHasher> hasher_;
};

}  // namespace trireme
