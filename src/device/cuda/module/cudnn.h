#pragma once

#include <memory>
#include <string>

#include "device/cuda/attention_graph.h"

namespace trireme::cuda {

// Loads cuDNN. Throws an InputError if it is missing, here or when the module was built.
int cudnn_version();

// cuDNN on one GPU.
class Cudnn {
 public:
  virtual ~Cudnn() = default;

  // Throws an Error if cuDNN refuses the shape.
  virtual std::unique_ptr<AttentionGraph> build(const AttentionShape& shape) = 0;
  // As `trireme_dry_run_attention` takes it.
  virtual std::string describe_gpu() = 0;
};

// On the current GPU, which errors call `place`.
std::unique_ptr<Cudnn> open_cudnn(const std::string& place);

// Has the real cuDNN build a shape's graph for a GPU that need not be present, and returns its workspace's bytes or
// throws as `build` does. `gpu` is cuDNN's JSON for a device's properties. Only a module with the frontend has this.
extern "C" [[gnu::visibility("default")]] int64_t trireme_dry_run_attention(const AttentionShape* shape,
                                                                            int architecture, const char* gpu);

}  // namespace trireme::cuda
