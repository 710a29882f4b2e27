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

  // config.json is the source's, with its dtype changed.
  ModelFiles(Inputs& inputs, DType dtype);

  DType dtype;
  std::vector<Entry> entries;
};

// Writes a Hugging Face model, which appears under `folder` whole or not at all. All ranks call it; rank 0 writes.
void export_model(Step& step, const ModelFiles& files, const fs::path& folder);

}  // namespace trireme
