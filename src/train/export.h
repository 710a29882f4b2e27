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
};

// Writes a Hugging Face model, which appears under `folder` whole or not at all. All ranks call it; rank 0 writes.
// Weights too large for fp16 are written in bf16, with a warning, rather than lost.
void export_model(Step& step, const ModelFiles& files, DType dtype, const fs::path& folder);

}  // namespace trireme
