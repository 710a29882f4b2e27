#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace trireme {

enum class ScheduleShape { kConstant, kLinear, kCosine, kCosineRestarts, kInverseSqrt, kOneCycle };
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
  std::optional<double> lag_rate;           // until the lag is over
  std::optional<double> peak_beta1 = 0.85;  // of kOneCycle; nothing leaves the optimizer's as it is
  double cycles = 0.5;
  double power = 1;
  int64_t lag = 0;  // in updates
  int64_t decay_lead = 0;
};

// What a schedule sets for one update.
struct Rates {
  Rates(double rate = 0) : learning_rate(rate) {}  // NOLINT(google-explicit-constructor)

  double learning_rate;
  std::optional<double> beta1;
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

  double rise = 0;   // kOneCycle's warm-up, which PyTorch does not round
  double beta1 = 0;  // the optimizer's

  // `update` counts from 0.
  double rate(int64_t update) const;
  Rates rates(int64_t update) const;

 private:
  int64_t end() const { return length > 0 ? length : updates; }
  int64_t time_of(int64_t update) const;
  // Of kOneCycle: 0 at both ends, and 1 at the peak.
  double height(int64_t time) const;
  double warming(int64_t time) const;
  double decaying(int64_t time) const;
  double cooled(double progress) const;
};

}  // namespace trireme
