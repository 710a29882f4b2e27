#pragma once

#include <memory>
#include <string>
#include <vector>

#include "job/inputs.h"

namespace trireme {

// All that goes into an export besides the language model's weights. It is read at start-up, so that the end of a run
// does not depend on the network.
struct ModelFiles {
  using Entry = TokenizerSource::Entry;

  ModelFiles() = default;
  // The configs gain the EOS with which the samples end, if they lack it; else generation would run past it.
  ModelFiles(const Job& job, Inputs& inputs);

  // Those of a model that is only converted, as its source has them.
  static ModelFiles of_source(Inputs& inputs);

  std::string config;
  std::vector<Entry> others;  // by their paths in the model's folder
  std::vector<ExtraTensor> extra_tensors;
  std::vector<ExtraTensor> reference_scores;  // of DPO, which a checkpoint keeps and an export does not
  // For a multimodal model: the source, from which its other tensors are copied. See WeightSource::wrapper.
  std::shared_ptr<const WeightSource> wrapper_source;
  // For an adapter: the model that it names as its base, and what that model's frozen weights were.
  std::string adapter_base;
  TensorHashes base_hashes;
};

}  // namespace trireme
