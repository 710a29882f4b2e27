#include "cli/version.h"

#include <fmt/format.h>

#include <functional>

#include "comm/mpi/mpi_library.h"
#include "data/files/parquet/loader.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_library.h"
#include "supervise/ranks.h"

namespace trireme {
namespace {

std::string version_line(const char* name, const std::function<std::string()>& describe) {
  try {
    return fmt::format("\n  {:<9}{}", name, describe());
  } catch (const Error& error) {
    return fmt::format("\n  {:<9}not available: {}", name, error.what());
  }
}

std::string describe_cuda() {
  return "built with CUDA " + cuda::cuda_version_text(CudaLibrary().versions().runtime) +
         "; `trireme doctor` lists the GPUs";
}

}  // namespace

std::string version_text() {
  return fmt::format("trireme {}", version()) +
         version_line("cpu", [] { return make_cpu_device()->info().description; }) +
         version_line("cuda", describe_cuda) + version_line("mpi", [] { return MpiLibrary().name(); }) +
         version_line("parquet", [] {
           load_parquet_module("");
           return "Apache Arrow";
         });
}

}  // namespace trireme
