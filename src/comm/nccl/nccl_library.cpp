#include "comm/nccl/nccl_library.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trireme {

NcclLibrary::NcclLibrary(const CudaLibrary& cuda) {
  void* entry = cuda.symbol(nccl::kEntryPoint);
  if (entry == nullptr) {
    throw InputError("", "several GPUs need NCCL, and Trireme was built without it",
                     "install NCCL, set NCCL_ROOT to its folder, and build again");
  }
  api_ = reinterpret_cast<nccl::EntryPoint>(entry)(nccl::Api::kVersion);
  if (api_ == nullptr) throw InputError("", "the CUDA module is from another Trireme", "build it again");
}

std::string NcclLibrary::name() const {
  return fmt::format("NCCL {}.{}.{}", version() / 10000, version() / 100 % 100, version() % 100);
}

}  // namespace trireme
