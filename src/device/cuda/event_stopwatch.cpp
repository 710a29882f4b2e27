#include "device/cuda/event_stopwatch.h"

#include <algorithm>
#include <utility>

namespace trireme::cuda {

EventStopwatch::EventStopwatch(Gpu& gpu, std::function<Gpu::Stream()> current_stream)
    : gpu_(gpu), current_stream_(std::move(current_stream)), events_(kEvents), times_(kTimes) {
  for (Gpu::Event& event : events_) event = gpu.make_timed_event();
}

Stopwatch::Mark EventStopwatch::mark() {
  read_up_to(marks_ - kEvents + 1);  // the last that needs this event
  gpu_.record(events_[marks_ % kEvents], current_stream_());
  return static_cast<Mark>(marks_++);
}

double EventStopwatch::seconds_at(Mark mark) {
  read_up_to(static_cast<int64_t>(mark));
  return times_[std::max(static_cast<int64_t>(mark), marks_read_ - kTimes) % kTimes];
}

// Each from the one before it, because CUDA gives a float, which would be too coarse over a whole run. Between streams
// the difference may be negative.
void EventStopwatch::read_up_to(int64_t mark) {
  for (; marks_read_ <= mark; ++marks_read_) {
    const Gpu::Event before = events_[(marks_read_ - 1) % kEvents];
    const Gpu::Event event = events_[marks_read_ % kEvents];
    gpu_.synchronize_event(before);
    gpu_.synchronize_event(event);
    times_[marks_read_ % kTimes] =
        times_[(marks_read_ - 1) % kTimes] + 1e-3 * gpu_.milliseconds_between(before, event).value();
  }
}

}  // namespace trireme::cuda
