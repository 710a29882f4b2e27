#pragma once

#include "job/duration.h"
#include "optim/schedule.h"

namespace trireme {

// How a share of the run, or a fraction of an epoch, becomes a whole number.
enum class Rounding {
  kUp,    // to the first update that reaches it
  kCeil,  // this and the next round the floating-point product as it is, as Python does: ceil(0.07 * 100) is 8
  kFloor,
};

// The job's `schedule` keys, with their defaults.
struct ScheduleSection : ScheduleForm {
  ScheduleShape shape = ScheduleShape::kCosine;
  Duration warmup;
  Duration length{1, Duration::Unit::kShareOfRun};
  Duration timescale;
  Duration cooldown;
  Duration::Unit clock = Duration::Unit::kUpdates;
  Rounding rounding = Rounding::kUp;
  int64_t least_warmup = 0;
};

}  // namespace trireme
