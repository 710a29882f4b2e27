// The module's entry: which GPUs and libraries there are, or else what is missing.

#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "device/cuda/gpu.h"
#include "device/cuda/module/cublas.h"
#include "device/cuda/module/cudnn.h"
#include "device/cuda/module/runtime_gpu.h"
#include "device/cuda/module/status.h"

namespace trireme::cuda {
namespace {

// There is machine code for these. For the rest, from the oldest on, the driver compiles the kernels' PTX.
constexpr int kArchitectures[] = {TRIREME_CUDA_ARCHITECTURES};
constexpr int kOldestArchitecture = 80;

// 0 without a driver.
int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

InputError no_gpu_is_visible() {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return {"", fmt::format("no GPU is visible with CUDA_VISIBLE_DEVICES='{}'", visible),
            "unset it, or set it to GPUs that `nvidia-smi -L` lists"};
  }
  return {"", "the NVIDIA driver finds no GPU",
          "ask the scheduler for one (--gpus in Slurm), or pass one into the container (--gpus all, or --nv)"};
}

InputError why_no_gpu(cudaError_t status) {
  const std::string reason = explain(status);
  const int driver = driver_version();
  if (driver == 0 || status == cudaErrorStubLibrary) {
    return {"",
            status == cudaErrorStubLibrary ? "there is no NVIDIA driver: libcuda.so.1 is the toolkit's stub"
                                           : "there is no NVIDIA driver: libcuda.so.1 cannot be loaded",
            "run on a host with a GPU and its driver; a container needs --gpus all, or --nv"};
  }
  if (status == cudaErrorInsufficientDriver) {
    return {"",
            fmt::format("the NVIDIA driver is too old: it supports CUDA {}, and the module was built with {}",
                        cuda_version_text(driver), cuda_version_text(CUDART_VERSION)),
            fmt::format("update the driver, or build Trireme with a toolkit of CUDA {}", driver / 1000)};
  }
  if (status == cudaErrorNoDevice) return no_gpu_is_visible();
  return {"", "the NVIDIA driver does not start: " + reason,
          status == cudaErrorSystemNotReady
              ? "have the nvidia-fabricmanager service started, in the driver's own version"
              : "see whether `nvidia-smi` works; after an update of the driver, the host has to be rebooted"};
}

std::string uuid_text(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

GpuFacts facts_of(int index) {
  cudaDeviceProp gpu{};
  if (const cudaError_t status = cudaGetDeviceProperties(&gpu, index); status != cudaSuccess) throw why_no_gpu(status);
  return {.index = index,
          .name = gpu.name,
          .uuid = uuid_text(gpu.uuid),
          .pci_bus_id = fmt::format("{:04x}:{:02x}:{:02x}.0", gpu.pciDomainID, gpu.pciBusID, gpu.pciDeviceID),
          .architecture = gpu.major * 10 + gpu.minor,
          .memory_bytes = static_cast<int64_t>(gpu.totalGlobalMem)};
}

class Discovery final : public Module {
 public:
  Versions versions() const override {
    Versions found{.driver = driver_version(),
                   .runtime = CUDART_VERSION,
                   .architectures = fmt::format("{}", fmt::join(kArchitectures, " "))};
    try {
      found.cublas = static_cast<int>(CublasLibrary().GetVersion());
    } catch (const InputError&) {  // `require_usable` tells why
    }
    try {
      if (variable_or("TRIREME_CUDNN", "") == "off") throw InputError("", "TRIREME_CUDNN is off", "unset it");
      found.cudnn = cudnn_version();
    } catch (const InputError& absence) {
      found.why_no_cudnn = absence.what();
    }
    return found;
  }

  std::vector<GpuFacts> gpus() const override {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) throw why_no_gpu(status);
    if (count == 0) throw no_gpu_is_visible();
    std::vector<GpuFacts> found(count);
    for (int i = 0; i < count; ++i) found[i] = facts_of(i);
    return found;
  }

  void require_usable(const GpuFacts& gpu) const override {
    if (gpu.architecture < kOldestArchitecture) {
      throw InputError(place_of(gpu),
                       fmt::format("the architecture sm_{} is not supported: it has no bf16", gpu.architecture),
                       "use an Ampere GPU (sm_80, such as the A100) or a later one");
    }
    const auto runs = [&](int built) { return built / 10 == gpu.architecture / 10 && built <= gpu.architecture; };
    if (std::ranges::none_of(kArchitectures, runs) && driver_version() < CUDART_VERSION) {
      throw InputError(
          place_of(gpu),
          fmt::format("the module has no kernels for sm_{}, and a driver for CUDA {} cannot compile those of {}",
                      gpu.architecture, cuda_version_text(driver_version()), cuda_version_text(CUDART_VERSION)),
          fmt::format("update the driver, or run scripts/build -DTRIREME_CUDA_ARCHITECTURES={}", gpu.architecture));
    }
    [[maybe_unused]] const CublasLibrary complete;
  }

  bool can_access_peer(int from, int to) const override {
    int can = 0;
    const cudaError_t status = cudaDeviceCanAccessPeer(&can, from, to);
    if (status != cudaSuccess) throw_failure(status, fmt::format("GPUs {} and {}", from, to), "asking for peer access");
    return can != 0;
  }

  std::unique_ptr<Gpu> open(const GpuFacts& gpu) const override { return open_gpu(gpu); }
};

}  // namespace
}  // namespace trireme::cuda

const TriremeCuda* trireme_cuda() {
  static const trireme::cuda::Discovery discovery;
  static const TriremeCuda entry{TriremeCuda::kVersion, &discovery};
  return &entry;
}
