#pragma once

#include <memory>
#include <optional>
#include <string>

#include "comm/mesh.h"
#include "device/arena.h"
#include "device/cuda/facts.h"
#include "device/device.h"
#include "job/job.h"
#include "plan/usable_gpus.h"
#include "supervise/ranks.h"

namespace trireme {
namespace nccl {
class Network;
}

// The device that a rank computes on, and the ranks as a group for tensors in that device's memory.
class RankDevice {
 public:
  // All ranks call it at once, and not from within `Ranks::together`; all throw a SharedError if any cannot have what
  // train.device asks for. `auto` takes GPUs if every rank sees one that it can use. Each rank then takes a GPU of its
  // own, and moves to the cores beside it.
  RankDevice(const Job& job, const Ranks& ranks);
  RankDevice(const RankDevice&) = delete;
  RankDevice& operator=(const RankDevice&) = delete;
  ~RankDevice();

  Device& device() const { return *device_; }
  // Over NCCL for several GPUs, and otherwise `Ranks::world`.
  Collectives& world() const { return over_nccl_ ? *over_nccl_ : ranks_.world(); }

  // Has NCCL take the memory that these groups will need. All ranks call it at once.
  void connect(const MeshShape& shape) const;
  // Takes a GPU's memory for the arena now, and keeps it. All ranks call it at once. If any rank cannot have its
  // bytes, none keeps any, and all get the reason.
  std::optional<Ending> reserve(int64_t bytes);
  // An arena of that size for `device`, which is `device()` or stands for it: the reserved memory, if there is any.
  Arena arena(Device& device, int64_t bytes) const {
    return reserved_ ? Arena(device, *reserved_) : Arena(device, bytes);
  }

  // None on a CPU.
  const std::optional<cuda::GpuFacts>& gpu() const { return gpu_; }
  // Why `auto` took the CPU; otherwise empty.
  const std::string& why_no_gpu() const { return why_no_gpu_; }
  // "4 ranks on 2 hosts over NCCL 2.21.5"
  std::string ranks_description() const;

 private:
  bool agree_on_gpus(const UsableGpus& usable);
  void take_gpu(const Job& job, const UsableGpus& usable);
  void start_nccl(const CudaLibrary& cuda);

  const Ranks& ranks_;
  std::optional<cuda::GpuFacts> gpu_;
  std::string why_no_gpu_;
  std::string nccl_name_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<nccl::Network> network_;
  std::unique_ptr<Collectives> over_nccl_;
  std::optional<Arena> reserved_;
};

}  // namespace trireme
