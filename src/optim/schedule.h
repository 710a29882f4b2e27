#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace trireme {

enum class ScheduleShape { kConstant, kLinear, kCosine, kCosineRestarts, kInverseSqrt };
enum class WarmupShape { kLinear, kLogarithmic };
enum class CooldownShape { kLinear, kCosine, kRoot };

// What a schedule has besides its spans. The defaults give the formulas of Transformers; docs/optimizers.md has them.
struct ScheduleForm {
  WarmupShape warmup_shape = WarmupShape::kLinear;
  CooldownShape cooldown_shape = CooldownShape::kLinear;
  // These four are shares of the peak.
  double warmup_start = 0;
  double final = 0;
  double cooldown_final = 0;
  std::optional<double> lag_rate;  // until the lag is over
  double cycles = 0.5;
  double power = 1;
  int64_t lag = 0;  // in updates
  int64_t decay_lead = 0;
};

// The learning rate as a function of the update's number alone. Its spans count updates, or what `readings` count.
struct Schedule {
  ScheduleShape shape = ScheduleShape::kConstant;
  double peak = 0;
  int64_t warmup = 0;
  int64_t updates = 0;  // of the run
  ScheduleForm form;
  int64_t length = 0;     // 0 for `updates`
  int64_t timescale = 0;  // of kInverseSqrt; 0 for the warm-up
  int64_t cooldown = 0;
  std::vector<int64_t> readings;  // tokens or samples before each update, and after the last

  // `update` counts from 0.
  double rate(int64_t update) const;

 private:
  int64_t end() const { return length > 0 ? length : updates; }
  double warming(int64_t time) const;
  double decaying(int64_t time) const;
  double cooled(double progress) const;
};

}  // namespace trireme
