#include "report/profile/timeline.h"

#include <utility>

#include "base/clock.h"

namespace trireme::report {

Timeline::Timeline() { declare("update", Track::kUpdates); }

int Timeline::declare(std::string name, Track track) {
  kinds_.push_back({std::move(name), track});
  return static_cast<int>(kinds_.size()) - 1;
}

void Timeline::add(int kind, Time start, double flops) {
  if (!is_updating_) return;
  const double seconds = seconds_since(start);
  ++kinds_[kind].calls;
  kinds_[kind].seconds += seconds;
  kinds_[kind].flops += flops;
  if (keeps_spans_) spans_.push_back({kind, std::chrono::duration<double>(start - origin_).count(), seconds});
}

void Timeline::begin_update() {
  constexpr size_t kEnoughSpans = 100'000;
  update_start_ = std::chrono::steady_clock::now();
  if (++begun_ <= 2) {
    for (Kind& kind : kinds_) kind = {kind.name, kind.track};
    spans_.clear();
    origin_ = update_start_;
    unix_origin_ = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  keeps_spans_ = spans_.size() < kEnoughSpans;
  is_updating_ = true;
}

void Timeline::end_update() {
  add(0, update_start_);
  is_updating_ = false;
}

}  // namespace trireme::report
