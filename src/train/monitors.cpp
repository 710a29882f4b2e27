#include "train/monitors.h"

#include <fmt/format.h>

#include "base/json.h"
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

std::string Monitors::fields(int64_t updates_left) const {
  std::string text;
  if (!window_.empty()) {
    Work all;
    for (const Work& update : window_) all = sum(all, 1, update);
    text += fmt::format(R"(,"tokens_per_second":{},"samples_per_second":{},"updates_per_second":{})",
                        json_number(all.tokens / all.seconds), json_number(all.samples / all.seconds),
                        json_number(all.updates / all.seconds));
  }
  if (job_.metrics.memory)
    text += fmt::format(R"(,"resident_bytes":{},"peak_resident_bytes":{})", resident_bytes(), peak_resident_bytes());
  if (job_.metrics.time_left) text += R"(,"seconds_left":)" + json_number(seconds_for(updates_left));
  return text;
}

}  // namespace trireme
