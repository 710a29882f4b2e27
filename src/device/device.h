#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/pulse.h"
#include "base/tensor.h"
#include "device/attention_scratch.h"
#include "device/ops.h"
#include "device/stopwatch.h"

namespace trireme {

struct DeviceInfo {
  std::string description;      // for people: "cpu (2 threads, AVX-512, bf16 matrix units)"
  int threads = 1;              // of the host
  bool fast_bf16 = false;       // bf16 works everywhere, but is faster than fp32 only here
  int64_t workspace_bytes = 0;  // what the back end holds for itself, fixed when it is made

  std::string libraries;  // a GPU's driver and libraries, with their versions
  // A GPU's own memory. Both are 0 for a CPU, whose memory is the host's.
  int64_t memory_bytes = 0;
  int64_t free_bytes = 0;  // at the time of asking
  // Per second, in dense matmuls; 0 where it is not known.
  double peak_bf16_flops = 0;
  double peak_fp32_flops = 0;

  AttentionBackend attention = AttentionBackend::kOwn;
  // A GPU's attention ops so far, forward and backward alike.
  int64_t attention_by_cudnn = 0;
  int64_t attention_by_own_kernels = 0;

  bool is_gpu() const { return memory_bytes > 0; }
};

// A queue of work. Each runs in the order given, and only events order one against another. The two copy streams
// take just Zero, Copy and Accumulate, which need no workspace. Collectives have further streams of their own.
enum class Stream : uint8_t { kCompute, kToDevice, kToHost };
inline constexpr int kStreams = 3;

// A movable mark in a stream: one of a device's events, which are numbered from 0 as they are made.
enum class Event : int32_t {};

// The seam between the model and the hardware. Work goes to the current stream, and may run after the call has
// returned. The host reaches device memory only through `upload` and `download`. One thread makes all calls.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  // Waits for no work.
  virtual DeviceInfo info() const = 0;

  // For Arena, once per run. The memory's contents are unspecified. Throws MemoryError.
  virtual uintptr_t allocate(int64_t bytes) = 0;
  virtual void release(uintptr_t address, int64_t bytes) noexcept = 0;
  // Locks host memory that starts on a page, as a Copy needs if it is to run beside the host. Throws MemoryError.
  virtual void pin(uintptr_t address, int64_t bytes) = 0;
  virtual void unpin(uintptr_t address) noexcept = 0;

  // kCompute, outside an OnStream. A collective starts after this stream's earlier work, and `wait` holds up this one.
  Stream stream() const { return stream_; }

  void run(const Op& op) {
    check_contract(op);
    launch(op);
    pulse::beat();
  }

  // Fills a dense tensor, in order with the ops and without waiting for them. `from` may be reused at once.
  virtual void upload(const Tensor& to, const void* from) = 0;
  // Waits for the stream's earlier work, then reads a dense tensor.
  virtual void download(void* to, const Tensor& from) = 0;

  // At start-up. It lasts as long as the device, and counts as reached until it is first recorded.
  virtual Event make_event() = 0;
  // Moves the event to the present end of the stream. Waits that were given before keep to its old place.
  virtual void record(Event event) = 0;
  // The stream's later work waits for the event. The host does not.
  virtual void wait(Event event) = 0;

  // The host waits, for an event or for all three streams: as it must before it touches memory that a Copy uses.
  virtual void synchronize(Event event) = 0;
  virtual void synchronize() = 0;

  // By default, a mark waits for the device and reads the host's clock. A GPU's marks are events, and hold nothing up.
  virtual std::unique_ptr<Stopwatch> make_stopwatch();

 private:
  friend class OnStream;

  virtual void launch(const Op& op) = 0;

  Stream stream_ = Stream::kCompute;
};

// Makes a stream the current one, for a scope.
class OnStream {
 public:
  OnStream(Device& device, Stream stream) : device_(device), before_(std::exchange(device.stream_, stream)) {}
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;
  ~OnStream() { device_.stream_ = before_; }

 private:
  Device& device_;
  Stream before_;
};

// A device whose work is done when the call returns, and which therefore has nothing to order or to pin.
class SynchronousDevice : public Device {
 public:
  void pin(uintptr_t /*address*/, int64_t /*bytes*/) override {}
  void unpin(uintptr_t /*address*/) noexcept override {}
  Event make_event() override { return {}; }
  void record(Event /*event*/) override {}
  void wait(Event /*event*/) override {}
  void synchronize(Event /*event*/) override {}
  void synchronize() override {}
};

}  // namespace trireme
