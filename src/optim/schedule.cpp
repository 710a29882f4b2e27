#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trireme {
namespace {

double share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

double between(double from, double to, double progress) { return from + (to - from) * progress; }

// From 1 down to 0.
double half_wave(double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; }

}  // namespace

int64_t Schedule::time_of(int64_t update) const {
  const int64_t lagged = std::max<int64_t>(update - form.lag, 0);
  return readings.empty() ? lagged : readings[lagged];
}

double Schedule::height(int64_t time) const {
  const auto now = static_cast<double>(std::min(time, end() - 1));
  const double top = rise - 1;
  if (now == top) return 1;
  return now < top ? 1 - half_wave(now / top) : half_wave((now - top) / (static_cast<double>(end() - 1) - top));
}

double Schedule::warming(int64_t time) const {
  if (form.warmup_shape == WarmupShape::kLinear) return between(form.warmup_start, 1, share(time, warmup));
  return between(form.warmup_start, 1, std::log(time + 1) / std::log(std::max<int64_t>(warmup, 2)));
}

double Schedule::decaying(int64_t time) const {
  const int64_t elapsed = time - warmup + form.decay_lead;
  const double progress = std::min(share(elapsed, end() - warmup), 1.0);
  switch (shape) {
    case ScheduleShape::kConstant: return 1;
    case ScheduleShape::kOneCycle:
      return between(static_cast<double>(time) < rise - 1 ? form.warmup_start : form.final, 1, height(time));
    case ScheduleShape::kLinear: return between(form.final, 1, std::pow(1 - progress, form.power));
    case ScheduleShape::kCosine: return between(form.final, 1, half_wave(2 * form.cycles * progress));
    case ScheduleShape::kCosineRestarts:
      return between(form.final, 1, progress < 1 ? half_wave(std::fmod(form.cycles * progress, 1.0)) : 0);
    case ScheduleShape::kInverseSqrt: {
      const int64_t scale = timescale > 0 ? timescale : (warmup > 0 ? warmup : 10'000);
      return between(form.final, 1, 1 / std::sqrt(1 + share(elapsed, scale)));
    }
  }
  return 1;
}

double Schedule::cooled(double progress) const {
  if (form.cooldown_shape == CooldownShape::kLinear) return progress;
  return form.cooldown_shape == CooldownShape::kRoot ? std::sqrt(progress) : 1 - half_wave(progress);
}

double Schedule::rate(int64_t update) const {
  if (update < form.lag && form.lag_rate) return peak * *form.lag_rate;
  const int64_t time = time_of(update);
  if (time < warmup && shape != ScheduleShape::kOneCycle) return peak * warming(time);
  const int64_t cools_from = std::max(end() - cooldown, warmup);
  if (cooldown == 0 || time < cools_from) return peak * decaying(time);
  const double progress = std::min(share(time - cools_from, cooldown), 1.0);
  return peak * between(decaying(cools_from), form.cooldown_final, cooled(progress));
}

Rates Schedule::rates(int64_t update) const {
  Rates now = rate(update);
  if (shape == ScheduleShape::kOneCycle && form.peak_beta1)
    now.beta1 = between(beta1, *form.peak_beta1, height(time_of(update)));
  return now;
}

}  // namespace trireme
