// Takes the place of cudnn.cpp where its headers were not found.

#include "base/error.h"
#include "device/cuda/module/cudnn.h"

namespace trireme::cuda {
namespace {

[[noreturn]] void refuse() {
  throw InputError("", "the CUDA module was built without the headers of cuDNN 9 and its frontend",
                   "install cuDNN, and run scripts/setup-cuda and scripts/build");
}

}  // namespace

int cudnn_version() { refuse(); }
std::unique_ptr<Cudnn> open_cudnn(const std::string& /*place*/) { refuse(); }

}  // namespace trireme::cuda
