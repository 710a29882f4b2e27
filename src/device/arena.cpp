#include "device/arena.h"

#include <algorithm>
#include <numeric>

namespace trireme {

std::string_view name_of(Use use) {
  switch (use) {
    case Use::kWeights: return "weights";
    case Use::kGradients: return "gradients";
    case Use::kOptimizer: return "optimizer";
    case Use::kActivations: return "activations";
    case Use::kWorkspace: return "workspace";
    case Use::kCommunication: return "communication";
  }
  return "unknown";
}

int64_t MemoryUse::total() const { return std::accumulate(bytes.begin(), bytes.end(), int64_t{0}); }

Arena::Arena(Device& device, int64_t capacity, Place place)
    : device_(device), place_(place), capacity_(std::max(capacity, kAlignment)), base_(device.allocate(capacity_)) {}

Arena::Arena(Device& device, const Arena& owner)
    : device_(device), place_(owner.place_), capacity_(owner.capacity_), base_(owner.base_), owns_memory_(false) {}

Arena::~Arena() {
  if (pinned_for_ != nullptr) pinned_for_->unpin(base_);
  if (owns_memory_) device_.release(base_, capacity_);
}

void Arena::pin_for(Device& copier) {
  expect(place_ == Place::kHost && pinned_for_ == nullptr, "host memory is pinned, and once");
  copier.pin(base_, capacity_);
  pinned_for_ = &copier;
}

Tensor Arena::take(Use use, DType dtype, int64_t rows, int64_t cols) {
  const int64_t offset = used_.total();
  const Tensor tensor{base_ + offset, dtype, place_, rows, cols, cols};
  const int64_t bytes = round_up(tensor.bytes(), kAlignment);
  expect(bytes <= capacity_ - offset, "the arena is as large as its trace said");
  used_[use] += bytes;
  return tensor;
}

}  // namespace trireme
