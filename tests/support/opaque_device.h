#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/random.h"
#include "comm/collectives.h"
#include "device/device.h"
#include "support/lazy_queues.h"

namespace trireme::test {

// Holds code to what the seam promises, as a GPU would. The host faults if it touches this device's memory, which
// starts as NaN. No work is done until the host waits. Then the streams are drawn in a random order, and each runs
// to its end ahead of the others as far as events let it, until the host has what it waited for and no more.
class OpaqueDevice final : public Device {
 public:
  explicit OpaqueDevice(uint64_t seed = 0);

  DeviceInfo info() const override { return {.description = "opaque"}; }
  uintptr_t allocate(int64_t bytes) override;
  void release(uintptr_t address, int64_t bytes) noexcept override;
  void pin(uintptr_t address, int64_t bytes) override { pinned_[address] = bytes; }
  void unpin(uintptr_t address) noexcept override { pinned_.erase(address); }
  void upload(const Tensor& to, const void* from) override;
  void download(void* to, const Tensor& from) override;
  Event make_event() override;
  void record(Event event) override;
  void wait(Event event) override;
  void synchronize(Event event) override;
  void synchronize() override;

  // Runs after each op, on the memory as the op left it.
  std::function<void(const Op&)> tamper = [](const Op&) {};
  // The stream that always goes first, if any.
  std::optional<Stream> favourite;
  // Says which waits for an event to ignore, as if the caller had left them out. The host is no stream.
  std::function<bool(std::optional<Stream> waiter, Stream awaited)> forgets = [](auto, auto) { return false; };

  int64_t host_waits() const { return host_waits_; }
  int64_t ops_done(Stream which) const { return ops_done_[static_cast<size_t>(which)]; }

 private:
  friend class OpaqueCollectives;
  using Mark = LazyQueues::Mark;

  void launch(const Op& op) override;
  void check_places(const Op& op) const;
  int queue() const { return static_cast<int>(stream()); }
  std::vector<Mark> ends_of(int first_queue, int last_queue) const;
  // Those of the collectives come after the streams'.
  std::vector<Mark> ends_of_transfer_queues() const { return ends_of(kStreams, queues_.size()); }
  void run_until(const std::vector<Mark>& marks);
  void protect(int access) const;

  std::unique_ptr<Device> inner_;
  std::map<uintptr_t, int64_t> regions_;
  std::map<uintptr_t, int64_t> pinned_;
  LazyQueues queues_;
  std::vector<Mark> events_;
  RandomStream orders_;
  int64_t host_waits_ = 0;
  std::array<int64_t, kStreams> ops_done_{};
};

// Collectives on that device's tensors, with streams as NCCL has them: one for each group, and one for each peer and
// direction. A tensor is NaN from the start of its transfer until a stream has waited for it, and after a
// reduce-scatter so are the other ranks' slices.
std::unique_ptr<Collectives> make_opaque_collectives(Collectives& inner, OpaqueDevice& device);

}  // namespace trireme::test
