#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "device/cuda/gpu.h"
#include "device/stopwatch.h"

namespace trireme::cuda {

// Marks are timed events, so the GPU runs on between them. The host waits only once it is kEvents marks ahead.
class EventStopwatch final : public Stopwatch {
 public:
  EventStopwatch(Gpu& gpu, std::function<Gpu::Stream()> current_stream);

  Mark mark() override;
  // A mark that is more than kTimes marks old has the time of the oldest that is kept.
  double seconds_at(Mark mark) override;

 private:
  static constexpr int64_t kEvents = 4096;
  static constexpr int64_t kTimes = int64_t{1} << 21;

  void read_up_to(int64_t mark);

  Gpu& gpu_;
  std::function<Gpu::Stream()> current_stream_;
  // Two rings, by the mark's number.
  std::vector<Gpu::Event> events_;
  std::vector<double> times_;
  int64_t marks_ = 0;
  int64_t marks_read_ = 1;  // the first is at 0
};

}  // namespace trireme::cuda
