#pragma once

#include <optional>

#include "generate/loaded_model.h"
#include "train/checkpoint/saved_weights.h"

namespace trireme {

// A run's model/ is what it ships, unless it has trained on since it wrote that.
bool has_current_export(const fs::path& run);

// What `generate` and `embed` take as their model: one that Transformers would load, a run's folder, or a checkpoint.
class InferenceSource {
 public:
  // Points the job at the files that describe the model, and must not outlive it.
  InferenceSource(Job& job, const OnDownload& on_download, Inputs::Use use = Inputs::Use::kGenerate);

  Inputs& inputs() { return *inputs_; }
  LoadedModel::OpenWeights weights();

 private:
  void describe_by_checkpoint(Job& job);

  const Job& job_;
  OnDownload on_download_;
  std::shared_ptr<const Checkpoint> checkpoint_;
  Job trained_;                     // the checkpoint's job
  std::optional<Inputs> original_;  // its files, if any of its weights were frozen
  std::optional<Inputs> inputs_;
};

}  // namespace trireme
