#include "device/cuda/cuda_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "device/cuda/gpu.h"

namespace trireme {

CudaLibrary::CudaLibrary() {
  constexpr const char* kBuild =
      "put the nvcc of CUDA 12.2 or later on PATH and run scripts/build again, or set TRIREME_CUDA_MODULE";
  const std::string path = environment_variable("TRIREME_CUDA_MODULE")
                               .value_or(this_program().parent_path().parent_path() / "lib/trireme-cuda.so");
  std::error_code ignored;
  if (!fs::exists(path, ignored))
    throw InputError("", fmt::format("the CUDA module was not built: there is no {}", path), kBuild);

  handle_ = ::dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    throw InputError("", fmt::format("the CUDA module cannot be loaded: {}", ::dlerror()),
                     "add the libraries of the CUDA toolkit that it was built with to LD_LIBRARY_PATH");
  }
  const auto entry = reinterpret_cast<decltype(&trireme_cuda)>(symbol("trireme_cuda"));
  if (entry == nullptr) throw InputError(path, "this is not Trireme's CUDA module", kBuild);
  if (entry()->version != TriremeCuda::kVersion) throw InputError(path, "the module is from another Trireme", kBuild);
  module_ = entry()->module;
}

cuda::Versions CudaLibrary::versions() const { return module_->versions(); }
std::vector<cuda::GpuFacts> CudaLibrary::gpus() const { return module_->gpus(); }
void CudaLibrary::require_usable(const cuda::GpuFacts& gpu) const { module_->require_usable(gpu); }
bool CudaLibrary::can_access_peer(int from, int to) const { return module_->can_access_peer(from, to); }
void* CudaLibrary::symbol(const char* name) const { return ::dlsym(handle_, name); }

}  // namespace trireme
