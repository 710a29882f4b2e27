#pragma once

#include <functional>

#include "export/gguf/gguf_file.h"
#include "job/inputs.h"

namespace trireme::gguf {

struct Options {
  fs::path file;
  Type type = Type::kF32;  // of the matrices. Vectors and routers stay in fp32
  uint64_t seed = 0;       // of the stochastic rounding, as in ExportOptions
  // Called once the weights have been read. If it throws, nothing is written.
  std::function<void()> check_weights;
};

// Writes the model of `inputs` for llama.cpp, with any adapters merged, in bounded memory. A model or a tokenizer that
// llama.cpp would not reproduce is an InputError, before any weight is read.
void export_model(Inputs& inputs, const WeightSource& weights, const Options& options);

}  // namespace trireme::gguf
