#pragma once

#include <cstdint>

namespace trireme {

enum class ScheduleShape { kConstant, kLinear, kCosine, kInverseSqrt };

// The learning rate as a function of the update's number alone, with the formulas of Transformers.
struct Schedule {
  ScheduleShape shape = ScheduleShape::kConstant;
  double peak = 0;
  int64_t warmup = 0;
  int64_t updates = 0;

  // `update` counts from 0.
  double rate(int64_t update) const;
};

}  // namespace trireme
