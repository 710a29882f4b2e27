// The stand-in CUDA runtime's GPUs and memory.

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "device/cuda_simulator/simulator.h"
#include "device/cuda_simulator/status.h"

namespace trireme::test::simulator {
namespace {

class Regions {
 public:
  void add(const void* start, size_t bytes) {
    const std::lock_guard lock(mutex_);
    sizes_[reinterpret_cast<uintptr_t>(start)] = bytes;
    total_ += bytes;
  }

  size_t remove(const void* start) {
    const std::lock_guard lock(mutex_);
    const auto removed = sizes_.extract(reinterpret_cast<uintptr_t>(start));
    require(!removed.empty(), "what is given back was taken");
    total_ -= removed.mapped();
    return removed.mapped();
  }

  bool hold(uintptr_t address, size_t bytes) {
    const std::lock_guard lock(mutex_);
    auto after = sizes_.upper_bound(address);
    if (after == sizes_.begin()) return false;
    const auto& [start, size] = *--after;
    require(address >= start + size || address + bytes <= start + size, "an access stays inside its allocation");
    return address < start + size;
  }

  size_t total() {
    const std::lock_guard lock(mutex_);
    return total_;
  }

 private:
  std::mutex mutex_;
  std::map<uintptr_t, size_t> sizes_;
  size_t total_ = 0;
};

// Never destroyed, since a process may exit with its streams still running.
Regions& device_memory = *new Regions;
Regions& pinned_memory = *new Regions;

bool is_pageable(const void* data, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  return !device_memory.hold(address, bytes) && !pinned_memory.hold(address, bytes);
}

size_t memory_bytes() { return setting("SIMULATED_MEMORY_MIB", 8192) << 20; }

// The numbers on the host of those that are visible. Like the driver, it stops at the first that it does not know.
std::vector<int> visible_gpus() {
  const int64_t count = setting("SIMULATED_GPUS", 1);
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<int> gpus;
  for (int gpu = 0; chosen == nullptr && gpu < count; ++gpu) gpus.push_back(gpu);
  std::istringstream list(chosen != nullptr ? chosen : "");
  for (int gpu = 0; list >> gpu && gpu >= 0 && gpu < count; list.ignore()) gpus.push_back(gpu);
  return gpus;
}

cudaError_t check_visible(int device) {
  return device >= 0 && device < std::ssize(visible_gpus()) ? cudaSuccess : noted(cudaErrorInvalidDevice);
}

}  // namespace

bool is_device_memory(uintptr_t address, int64_t bytes) { return device_memory.hold(address, bytes); }

}  // namespace trireme::test::simulator

using namespace trireme::test::simulator;

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = static_cast<int>(setting("SIMULATED_DRIVER", CUDART_VERSION));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (setting("SIMULATED_DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
    return noted(cudaErrorInsufficientDriver);
  *count = static_cast<int>(visible_gpus().size());
  return *count > 0 ? cudaSuccess : noted(cudaErrorNoDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (const cudaError_t status = check_visible(device)) return status;
  const int gpu = visible_gpus()[device];
  const auto architecture = static_cast<int>(setting("SIMULATED_ARCHITECTURE", 90));
  *prop = {};
  std::snprintf(prop->name, sizeof(prop->name), "Simulated GPU");
  std::memset(prop->uuid.bytes, 0xa0 + gpu, sizeof(prop->uuid.bytes));
  prop->pciDomainID = 0xffff;  // which no host has
  prop->pciBusID = 0x3b + gpu;
  prop->major = architecture / 10;
  prop->minor = architecture % 10;
  prop->totalGlobalMem = memory_bytes();
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  *canAccessPeer = device != peerDevice ? 1 : 0;
  return std::max(check_visible(device), check_visible(peerDevice));
}

cudaError_t cudaSetDevice(int device) { return check_visible(device); }
cudaError_t cudaSetDeviceFlags(unsigned /*flags*/) { return cudaSuccess; }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = memory_bytes();
  *free = *total - device_memory.total();
  return fault();
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  constexpr size_t kMostPoisoned = 32 << 20;  // the rest costs nothing until it is touched
  const size_t largest = setting("SIMULATED_LARGEST_MIB", int64_t{1} << 30) << 20;
  if (size > std::min(largest, memory_bytes() - device_memory.total())) return noted(cudaErrorMemoryAllocation);
  *devPtr = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*devPtr == MAP_FAILED) return noted(cudaErrorMemoryAllocation);
  std::memset(*devPtr, 0xff, std::min(size, kMostPoisoned));
  device_memory.add(*devPtr, size);
  return fault();
}

cudaError_t cudaFree(void* devPtr) {
  if (devPtr == nullptr) return fault();
  cudaDeviceSynchronize();
  ::munmap(devPtr, device_memory.remove(devPtr));
  return fault();
}

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned /*flags*/) {
  pinned_memory.add(ptr, size);
  return fault();
}

cudaError_t cudaHostUnregister(void* ptr) {
  pinned_memory.remove(ptr);
  return fault();
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  *pHost = std::malloc(size);
  return cudaHostRegister(*pHost, size, flags);
}

cudaError_t cudaFreeHost(void* ptr) {
  const cudaError_t status = cudaHostUnregister(ptr);
  std::free(ptr);
  return status;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  require(device_memory.hold(reinterpret_cast<uintptr_t>(devPtr), count), "what is filled is device memory");
  enqueue(stream, [=] { std::memset(devPtr, value, count); });
  return fault();
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  enqueue(stream, [=] { std::memcpy(dst, src, count); });
  // The worst that CUDA allows for memory that is not pinned.
  return is_pageable(dst, count) || is_pageable(src, count) ? cudaStreamSynchronize(stream) : fault();
}
