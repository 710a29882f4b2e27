#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "device/device.h"

namespace trireme {

enum class Use { kWeights, kGradients, kOptimizer, kActivations, kWorkspace, kCommunication };
inline constexpr std::array kUses = {Use::kWeights,     Use::kGradients, Use::kOptimizer,
                                     Use::kActivations, Use::kWorkspace, Use::kCommunication};
std::string_view name_of(Use use);

struct MemoryUse {
  std::array<int64_t, kUses.size()> bytes{};

  int64_t& operator[](Use use) { return bytes[static_cast<size_t>(use)]; }
  int64_t operator[](Use use) const { return bytes[static_cast<size_t>(use)]; }
  int64_t total() const;
};

// One allocation, cut into every tensor of a run at start-up. To learn its size, build the same objects on the
// trace device with kUnlimited and read `used()`.
class Arena {
 public:
  static constexpr int64_t kUnlimited = int64_t{1} << 62;
  static constexpr int64_t kAlignment = 256;  // in bytes: the most that a vendor library asks for

  // With kHost, `device` is the host's own cores, standing beside the device that runs the model.
  Arena(Device& device, int64_t capacity, Place place = Place::kDevice);
  // Cuts up the memory of `owner`, from which nothing is taken, for a `device` that stands for the owner's.
  Arena(Device& device, const Arena& owner);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Lets `copier` copy to and from this host arena while the host does other things. It outlives the arena.
  void pin_for(Device& copier);

  // A dense tensor with unspecified contents, which lives as long as the arena.
  Tensor take(Use use, DType dtype, int64_t rows, int64_t cols);

  Device& device() const { return device_; }
  const MemoryUse& used() const { return used_; }

 private:
  Device& device_;
  Place place_;
  int64_t capacity_;
  uintptr_t base_;
  bool owns_memory_ = true;
  MemoryUse used_;
  Device* pinned_for_ = nullptr;
};

}  // namespace trireme
