#pragma once

// A checkpoint's copy of the run's ModelFiles, which is what `trireme export` needs besides the weights.

#include <vector>

#include "export/model_files.h"
#include "train/checkpoint/checkpoint.h"

namespace trireme {

inline constexpr const char* kReferenceScoresFile = "reference_scores.safetensors";

// By their paths in Checkpoint::kSourceFolder.
std::vector<ModelFiles::Entry> files_to_save(const ModelFiles& files);
ModelFiles saved_files(const Checkpoint& checkpoint);

}  // namespace trireme
