#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trireme {

double Schedule::rate(int64_t update) const {
  if (update < warmup) return peak * static_cast<double>(update) / static_cast<double>(warmup);
  const auto since_warmup = static_cast<double>(update - warmup);
  const double progress = since_warmup / static_cast<double>(std::max<int64_t>(1, updates - warmup));
  switch (shape) {
    case ScheduleShape::kConstant: return peak;
    case ScheduleShape::kLinear: return peak * (1 - progress);
    case ScheduleShape::kCosine: return peak * (1 + std::cos(std::numbers::pi * progress)) / 2;
    case ScheduleShape::kInverseSqrt: {
      const double timescale = warmup > 0 ? static_cast<double>(warmup) : 10'000;
      return peak / std::sqrt(1 + since_warmup / timescale);
    }
  }
  return peak;
}

}  // namespace trireme
