#include "device/device.h"

#include <chrono>

namespace trireme {
namespace {

class HostStopwatch final : public Stopwatch {
 public:
  explicit HostStopwatch(Device& device) : device_(device) {}

  Mark mark() override {
    device_.synchronize();
    return static_cast<Mark>(std::chrono::nanoseconds(std::chrono::steady_clock::now() - origin_).count());
  }
  double seconds_at(Mark mark) override { return 1e-9 * static_cast<double>(mark); }

 private:
  Device& device_;
  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
};

}  // namespace

std::unique_ptr<Stopwatch> Device::make_stopwatch() { return std::make_unique<HostStopwatch>(*this); }

}  // namespace trireme
