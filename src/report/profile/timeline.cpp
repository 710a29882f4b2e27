#include "report/profile/timeline.h"

#include <chrono>
#include <utility>

namespace trireme::report {

Timeline::Timeline(std::unique_ptr<Stopwatch> stopwatch) : stopwatch_(std::move(stopwatch)) {
  declare("update", Track::kUpdates);
}

int Timeline::declare(std::string name, Track track) {
  kinds_.push_back({std::move(name), track});
  return static_cast<int>(kinds_.size()) - 1;
}

void Timeline::add(int kind, Time start, double flops) {
  if (is_updating_) unread_.push_back({kind, start, now(), flops});
}

void Timeline::begin_update() {
  update_start_ = now();
  if (++begun_ <= 2) {
    for (Kind& kind : kinds_) kind = {kind.name, kind.track};
    spans_.clear();
    origin_ = stopwatch_->seconds_at(update_start_);
    unix_origin_ = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  is_updating_ = true;
}

void Timeline::end_update() {
  constexpr size_t kEnoughSpans = 100'000;
  add(0, update_start_);
  is_updating_ = false;
  const bool keeps_spans = spans_.size() < kEnoughSpans;
  for (const Unread& span : unread_) {
    const double start = stopwatch_->seconds_at(span.start);
    const double seconds = stopwatch_->seconds_at(span.end) - start;
    Kind& kind = kinds_[span.kind];
    ++kind.calls;
    kind.seconds += seconds;
    kind.flops += span.flops;
    if (keeps_spans) spans_.push_back({span.kind, start - origin_, seconds});
  }
  unread_.clear();
}

}  // namespace trireme::report
