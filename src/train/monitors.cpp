#include "train/monitors.h"

#include "base/machine.h"

namespace trireme {
namespace {

Monitors::Work sum(const Monitors::Work& earlier, double kept, const Monitors::Work& later) {
  return {kept * earlier.updates + later.updates, kept * earlier.samples + later.samples,
          kept * earlier.tokens + later.tokens, kept * earlier.seconds + later.seconds};
}

}  // namespace

Monitors::Monitors(const Job& job) : job_(job), window_(job.metrics.speed_window) {}

void Monitors::add(const Work& update) {
  constexpr double kKept = 0.9;
  fading_ = sum(fading_, kKept, update);
  if (!window_.empty()) window_[added_++ % std::ssize(window_)] = update;
}

void Monitors::add_fields(int64_t updates_left, JsonValue& record) const {
  if (!window_.empty()) {
    Work all;
    for (const Work& update : window_) all = sum(all, 1, update);
    record["tokens_per_second"] = all.tokens / all.seconds;
    record["samples_per_second"] = all.samples / all.seconds;
    record["updates_per_second"] = all.updates / all.seconds;
  }
  if (job_.metrics.memory) {
    record["resident_bytes"] = resident_bytes();
    record["peak_resident_bytes"] = peak_resident_bytes();
  }
  if (job_.metrics.time_left) record["seconds_left"] = seconds_for(updates_left);
}

}  // namespace trireme
