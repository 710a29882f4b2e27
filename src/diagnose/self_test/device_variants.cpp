#include "diagnose/self_test/device_variants.h"

#include "device/cuda/cuda_device.h"

namespace trireme {

DeviceVariants::DeviceVariants(Device& device) : all{{device}} {
  const auto* gpu = dynamic_cast<const CudaDevice*>(&device);
  if (gpu == nullptr) return;
  without_libraries =
      make_cuda_device(CudaLibrary(), {.gpu = gpu->facts().index, .deterministic = true, .without_cublas = true});
  all.push_back({*without_libraries, "on Trireme's own kernels alone, "});
}

}  // namespace trireme
