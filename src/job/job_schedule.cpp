#include "job/job_schedule.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/wording.h"

namespace trireme {
namespace {

using enum Duration::Unit;

int64_t rounded(double value, Rounding rounding) {
  return static_cast<int64_t>(rounding == Rounding::kFloor ? std::floor(value) : std::ceil(value));
}

int64_t in_updates(const Duration& span, const BatchOrder& order, Rounding rounding, int64_t run = 0) {
  const bool is_share = span.unit == kShareOfRun || (span.unit == kEpochs && span.amount != std::floor(span.amount));
  if (rounding == Rounding::kUp || !is_share) return updates_to_reach(span, order, run);
  const int64_t whole = span.unit == kEpochs ? updates_to_reach({1, kEpochs}, order) : run;
  return rounded(span.amount * static_cast<double>(whole), rounding);
}

// Before each update, and after the last.
std::vector<int64_t> readings_of(Duration::Unit unit, BatchOrder order, int64_t updates) {
  std::vector<int64_t> readings = {0};
  while (order.clock().updates < updates) {
    order.next();
    readings.push_back(unit == kTokens ? order.clock().tokens : order.clock().samples);
  }
  return readings;
}

}  // namespace

Schedule make_schedule(const Job& job, const SampleSet& train) {
  const ScheduleSection& keys = job.schedule;
  const BatchOrder order(train, job.order());
  const Duration& run = job.train.duration;
  const int64_t updates = std::max<int64_t>(in_updates(run, order, keys.rounding), 1);
  Schedule schedule{.shape = keys.shape, .peak = job.optimizer.lr, .updates = updates, .form = keys};
  if (keys.clock != kUpdates) schedule.readings = readings_of(keys.clock, order, updates);

  const auto on_clock = [&](const Duration& span) {
    if (keys.clock == kUpdates) return in_updates(span, order, keys.rounding, updates);
    if (span.unit == keys.clock) return static_cast<int64_t>(span.amount);
    if (span.unit == kShareOfRun && run.unit == keys.clock) return rounded(span.amount * run.amount, keys.rounding);
    return readings_of(keys.clock, order, in_updates(span, order, keys.rounding, updates)).back();
  };
  schedule.warmup = std::max(on_clock(keys.warmup), on_clock({static_cast<double>(keys.least_warmup), kUpdates}));
  schedule.length = on_clock(keys.length);
  const bool is_share =
      keys.warmup.unit == kShareOfRun && keys.clock == kUpdates && schedule.warmup > keys.least_warmup;
  schedule.rise = is_share ? keys.warmup.amount * static_cast<double>(updates) : static_cast<double>(schedule.warmup);
  schedule.beta1 = job.optimizer.betas_in_use().first;
  schedule.timescale = on_clock(keys.timescale);
  schedule.cooldown = on_clock(keys.cooldown);

  if (schedule.warmup >= (keys.clock == kUpdates ? updates : schedule.readings.back())) {
    log::warning("schedule.warmup is {}, but the run has {}, so it never reaches optimizer.lr",
                 keys.clock == kUpdates ? count_of(schedule.warmup, "update") : keys.warmup.text(), updates);
  }
  if (order.dropped_samples() > 0)
    log::info("{} leaves out {} of an epoch", job.data.drop_last ? "data.drop_last" : "train.epoch_multiple",
              count_of(order.dropped_samples(), "sample"));
  return schedule;
}

}  // namespace trireme
