#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "model/weight_source.h"
#include "store/model_source.h"

namespace trireme {

// Where a model comes from: a ModelSource that holds all of it, or one that holds a PEFT adapter and names its base.
class ModelOrigin {
 public:
  ModelOrigin(const std::string& name, const OnDownload& on_download);

  const fs::path& config_file() const { return config_file_; }
  // What an adapter that is trained from here names as its base.
  const std::string& base_name() const { return (base_ ? *base_ : own_).name(); }

  // As in ModelSource. An adapter's own files come before its base's.
  std::optional<fs::path> find(std::string_view file);
  fs::path fetch(std::span<const std::string> files);

  // Fetches them if need be. See pretrained_weights and adapted_weights.
  std::unique_ptr<WeightSource> weights(const Architecture& architecture, uint64_t seed);

 private:
  ModelSource own_;
  std::optional<ModelSource> base_;
  fs::path config_file_;
};

}  // namespace trireme
