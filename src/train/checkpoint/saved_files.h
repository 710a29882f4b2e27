#pragma once

// A checkpoint's copy of the run's ModelFiles, which is what `trireme export` needs besides the weights.

#include <vector>

#include "train/checkpoint/checkpoint.h"
#include "train/model_files.h"

namespace trireme {

// By their paths in Checkpoint::kSourceFolder.
std::vector<ModelFiles::Entry> files_to_save(const ModelFiles& files);
ModelFiles saved_files(const Checkpoint& checkpoint);

}  // namespace trireme
