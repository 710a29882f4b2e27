#pragma once

#include <vector>

#include "job/inputs.h"
#include "step/step.h"

namespace trireme {

// The small files that go with an exported model. They are read at start-up, so that the end of a run depends on
// neither the network nor the source folder.
struct ModelFiles {
  struct Entry {
    std::string name;
    std::string contents;
  };

  // The configs gain the EOS with which the samples end, if they lack it; else generation would run past it.
  explicit ModelFiles(Inputs& inputs);

  std::string config;
  std::vector<Entry> others;
  // The model that an adapter will name as its base; empty if the whole model is written.
  std::string adapter_base;
};

// Both write a Hugging Face model or a PEFT adapter, in bounded memory, which appears under `folder` whole or not at
// all. Weights too large for fp16 are written in bf16, with a warning, rather than lost.

// All ranks call it, and rank 0 writes. It replaces an earlier `folder`. If writing fails, all throw a SharedError.
// Frozen weights come from `first_weights`, since a step has them only in the precision of its products.
void export_model(Step& step, const WeightSource& first_weights, const ModelFiles& files, DType dtype,
                  const fs::path& folder);

// With no ranks. A `folder` that has anything in it is an InputError.
void export_model(const Architecture& architecture, const WeightSource& weights, const ModelFiles& files, DType dtype,
                  const fs::path& folder);

}  // namespace trireme
