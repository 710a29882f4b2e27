#include "base/error.h"
#include "job/keys.h"

namespace trireme {

std::vector<Key> schedule_keys() {
  using namespace codec;
  using enum Duration::Unit;
  const auto span = [](bool may_be_zero) {
    return duration({kUpdates, kEpochs, kTokens, kSamples, kShareOfRun}, may_be_zero);
  };
  const Codec<double> share = number(0, 1e6);
  const Codec<int64_t> updates = integer(0, 1'000'000);
  return {
      key("schedule.name", FIELD(schedule.shape),
          choice<ScheduleShape>({{"constant", ScheduleShape::kConstant},
                                 {"linear", ScheduleShape::kLinear},
                                 {"cosine", ScheduleShape::kCosine},
                                 {"cosine_restarts", ScheduleShape::kCosineRestarts},
                                 {"inv_sqrt", ScheduleShape::kInverseSqrt},
                                 {"one_cycle", ScheduleShape::kOneCycle}})),
      key("schedule.warmup", FIELD(schedule.warmup), span(true)),
      key("schedule.least_warmup", FIELD(schedule.least_warmup), updates),
      key("schedule.warmup_shape", FIELD(schedule.warmup_shape),
          choice<WarmupShape>({{"linear", WarmupShape::kLinear}, {"log", WarmupShape::kLogarithmic}})),
      key("schedule.warmup_start", FIELD(schedule.warmup_start), share),
      key("schedule.length", FIELD(schedule.length), span(false)),
      key("schedule.final", FIELD(schedule.final), share),
      key("schedule.peak_beta1", FIELD(schedule.peak_beta1), or_unset(number(0, 0.999999))),
      key("schedule.cycles", FIELD(schedule.cycles), number(0, 1e6)),
      key("schedule.power", FIELD(schedule.power), number(0, 1e3)),
      key("schedule.timescale", FIELD(schedule.timescale), span(true)),
      key("schedule.cooldown", FIELD(schedule.cooldown), span(true)),
      key("schedule.cooldown_shape", FIELD(schedule.cooldown_shape),
          choice<CooldownShape>({{"linear", CooldownShape::kLinear},
                                 {"cosine", CooldownShape::kCosine},
                                 {"sqrt", CooldownShape::kRoot}})),
      key("schedule.cooldown_final", FIELD(schedule.cooldown_final), share),
      key("schedule.lag", FIELD(schedule.lag), integer(-1, 1'000'000)),
      key("schedule.lag_rate", FIELD(schedule.lag_rate), or_unset(share)),
      key("schedule.decay_lead", FIELD(schedule.decay_lead), updates),
      key("schedule.clock", FIELD(schedule.clock),
          choice<Duration::Unit>({{"updates", kUpdates}, {"tokens", kTokens}, {"samples", kSamples}})),
      key("schedule.rounding", FIELD(schedule.rounding),
          choice<Rounding>({{"up", Rounding::kUp}, {"ceil", Rounding::kCeil}, {"floor", Rounding::kFloor}})),
  };
}

void check_schedule_keys(const Job& job) {
  const ScheduleSection& schedule = job.schedule;
  const auto refuse_if = [&](bool is_idle, const char* key, const char* condition) {
    if (!is_idle) return;
    throw InputError(job.place_of(key), fmt::format("it would do nothing {}", condition), "remove it, or change that");
  };
  const bool waves = schedule.shape == ScheduleShape::kCosine || schedule.shape == ScheduleShape::kCosineRestarts;
  refuse_if(schedule.final != 0 && schedule.shape == ScheduleShape::kConstant, "schedule.final",
            "with schedule.name constant");
  refuse_if(schedule.cycles != ScheduleForm().cycles && !waves, "schedule.cycles",
            "unless schedule.name is cosine or cosine_restarts");
  refuse_if(schedule.power != 1 && schedule.shape != ScheduleShape::kLinear, "schedule.power",
            "unless schedule.name is linear");
  refuse_if(schedule.timescale.amount > 0 && schedule.shape != ScheduleShape::kInverseSqrt, "schedule.timescale",
            "unless schedule.name is inv_sqrt");
  const bool cycles_once = schedule.shape == ScheduleShape::kOneCycle;
  refuse_if(schedule.peak_beta1 != ScheduleForm().peak_beta1 && !cycles_once, "schedule.peak_beta1",
            "unless schedule.name is one_cycle");
  if (!cycles_once) return;
  refuse_if(schedule.warmup_shape != WarmupShape::kLinear, "schedule.warmup_shape", "with schedule.name one_cycle");
  refuse_if(schedule.decay_lead > 0, "schedule.decay_lead", "with schedule.name one_cycle");
  if (schedule.warmup.amount == 0)
    throw InputError(job.place_of("schedule.name"), "one_cycle rises over schedule.warmup, which is 0",
                     "set that, as to 0.05dur");
}

}  // namespace trireme
