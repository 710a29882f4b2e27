#pragma once

#include <functional>

#include "export/inventory.h"
#include "export/model_files.h"
#include "step/step.h"

namespace trireme {

struct ExportOptions {
  fs::path folder;
  DType dtype = DType::kF32;
  uint64_t seed = 0;  // of the stochastic rounding
  bool as_adapter = false;
  // Called once a whole model's weights have been read, on the rank that read them. If it throws, nothing is written.
  std::function<void()> check_weights;
  Inventory* inventory = nullptr;  // on rank 0, that of the run whose output folder holds `folder`
};

// Both write a Hugging Face model or a PEFT adapter, in bounded memory, and publish it as an ExportDraft.
// Weights too large for fp16 are written in bf16, with a warning, rather than lost. A failure to write, or of
// `check_weights`, is a SharedError.

// All ranks call it, and rank 0 writes. Frozen weights come from `first_weights`, since a step has them only in the
// precision of its matmuls.
void export_model(Step& step, const WeightSource& first_weights, const ModelFiles& files, const ExportOptions& options);

// With no ranks.
void export_model(const Architecture& architecture, const WeightSource& weights, const ModelFiles& files,
                  const ExportOptions& options);

}  // namespace trireme
