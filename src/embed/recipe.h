#pragma once

#include <optional>

#include "job/inputs.h"

namespace trireme {

// How a model makes one vector of a text.
struct EmbeddingRecipe {
  EncodingSettings::Pooled pooling;
  bool normalises = false;  // to a length of 1
  int64_t max_length = 0;
};

// As sentence-transformers' files beside the model say, but for what the job and `pooling` say. What those files ask
// for and is not computed here is an InputError.
EmbeddingRecipe choose_recipe(const Job& job, Inputs& inputs, std::optional<EncodingSettings::Pooled> pooling);

}  // namespace trireme
