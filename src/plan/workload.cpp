#include "plan/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/wording.h"
#include "data/prompt.h"
#include "data/sources.h"
#include "job/export_form.h"
#include "job/quantize_key.h"
#include "step/objective.h"

namespace trireme {
namespace {

// Remote files never are: a plan should not start a download of any size.
bool is_here(const std::vector<fs::path>& sources, FileFormat format) {
  try {
    for (const fs::path& source : sources) find_data_files(source, "", {format});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

bool samples_its_batch(const Job& job) { return job.objective.name == ObjectiveSection::Name::kGrpo; }

// GRPO trains on its prompts' completions.
void add_completions(const Job& job, int64_t prompts, int64_t longest_prompt, Workload& workload) {
  DecodingLimits& decoding = workload.decoding;
  const int64_t texts = prompts * job.objective.generations;
  decoding = {.texts = std::max(decoding.texts, texts),
              .prompts = std::max(decoding.prompts, prompts),
              .prompt_tokens = std::max(decoding.prompt_tokens, longest_prompt),
              .new_tokens = std::max(decoding.new_tokens,
                                     std::min(job.objective.max_tokens, workload.architecture.max_positions))};
  const int64_t longest = std::min(longest_prompt + job.objective.max_tokens, workload.architecture.max_positions);
  workload.batch = {texts, std::max(workload.batch.longest_sample, longest)};
  workload.most_batch_tokens = texts * longest;
}

Workload assumed_workload(const Job& job, const Inputs& inputs, int64_t max_length) {
  const int64_t longest = max_length * (inputs.objective().takes_pairs() ? 2 : 1);
  constexpr int64_t kMostSamples = 1 << 18;
  const BatchSize& size = job.train.batch;
  const int64_t samples = size.in_tokens ? std::max<int64_t>(1, size.count / longest) : size.count;
  if (!size.in_tokens && samples > kMostSamples) {
    throw InputError(job.place_of("train.batch"),
                     fmt::format("{} in one update are too many to plan", count_of(samples, "sample")),
                     fmt::format("if you meant tokens, write {}tok", size.count));
  }
  Workload workload{.architecture = inputs.architecture(),
                    .max_length = max_length,
                    .batch = {samples, longest},
                    .objective = inputs.objective(),
                    .most_batch_tokens = samples * longest};
  if (job.eval_scorer()) workload.decoding = {samples, samples, max_length, job.eval_tokens()};
  if (samples_its_batch(job)) add_completions(job, samples, max_length, workload);
  return workload;
}

// Takes the run to go on at the pace of `so_far`. Nothing if that is no progress in the duration's unit.
std::optional<int64_t> updates_at_pace(const Duration& duration, const Clock& so_far) {
  constexpr double kSlack = 1e-6;  // for the rounding of a quotient that is whole
  constexpr double kMost = 1e18;
  const double reading = duration.reading(so_far, 0);
  if (reading == 0) return std::nullopt;
  return std::llround(
      std::min(kMost, std::ceil(duration.amount * static_cast<double>(so_far.updates) / reading - kSlack)));
}

// Goes through one epoch at most, where `updates_to_reach` would go through all.
std::optional<int64_t> estimate_updates(const Duration& duration, BatchOrder order) {
  const Clock& clock = order.clock();
  do {
    order.next();
  } while (duration.unit != Duration::Unit::kUpdates && clock.epochs < 1 &&
           duration.reading(clock, 0) < duration.amount);
  return duration.reading(clock, 0) < duration.amount ? updates_at_pace(duration, clock) : clock.updates;
}

}  // namespace

Workload training_workload(const Job& job, const Inputs& inputs, const SampleSet& train,
                           std::span<const NamedSamples> eval) {
  const BatchOrder order(train, job.order());
  if (train.size() < job.train.epoch_multiple.count) {
    throw InputError(job.place_of("train.epoch_multiple"),
                     fmt::format("{} is more than the {}, so there would be no update", job.train.epoch_multiple.count,
                                 count_of(train.size(), "sample")),
                     "lower it, or add data");
  }
  if (order.empty()) {
    throw InputError(
        job.place_of("data.drop_last"),
        fmt::format("the {} do not fill one batch of {}, so there would be no update", count_of(train.size(), "sample"),
                    count_of(job.train.batch.count, job.train.batch.in_tokens ? "token" : "sample")),
        "set it to false, or lower train.batch");
  }
  Workload workload = evaluation_workload(job, inputs, eval);
  workload.trains = true;
  workload.batch = {order.most_samples(), std::max(train.longest(), workload.batch.longest_sample)};
  workload.most_batch_tokens = order.most_tokens();
  workload.data_bytes += train.bytes();
  if (samples_its_batch(job)) add_completions(job, order.most_samples(), train.longest(), workload);
  return workload;
}

Workload evaluation_workload(const Job& job, const Inputs& inputs, std::span<const NamedSamples> eval) {
  constexpr int64_t kSamplesAtOnce = 128;
  Workload workload{.architecture = inputs.architecture(),
                    .max_length = inputs.max_length(),
                    .trains = false,
                    .batch = {0, 0},
                    .objective = inputs.objective()};
  for (const NamedSamples& set : eval) {
    workload.batch = {std::max(workload.batch.samples, std::min(set.samples.size(), kSamplesAtOnce)),
                      std::max(workload.batch.longest_sample, set.samples.longest())};
    workload.most_batch_tokens = std::max(workload.most_batch_tokens, set.samples.tokens());
    workload.data_bytes += set.samples.bytes();
    if (!job.eval_scorer()) continue;
    DecodingLimits& decoding = workload.decoding;
    decoding.prompts = decoding.texts = std::max(decoding.texts, set.samples.size());
    decoding.new_tokens = std::min(job.eval_tokens(), inputs.architecture().max_positions);
    for (int64_t i = 0; i < set.samples.size(); ++i)
      decoding.prompt_tokens = std::max(decoding.prompt_tokens, Prompt::length_in(set.samples[i]));
  }
  return workload;
}

void PlanningData::assume_full_batch() {
  const std::vector<int32_t> ids(workload.batch.longest_sample);
  add_stand_in(stand_in_, {ids, ids}, workload.architecture, workload.objective);
  batch.assign(workload.batch.samples, stand_in_[0]);
}

PlanningData::PlanningData(const Job& job, Inputs& inputs)
    : assumed(job.data.train.empty() || !is_here(job.data.train, job.data.format)) {
  require_frozen_quantization(job, inputs.architecture());
  std::vector<NamedSamples> eval;
  try {
    if (!assumed) samples = inputs.train_samples();
    if (!assumed) require_turn_end(job, inputs);
    if (!assumed && is_here(job.data.eval, job.data.format)) eval = inputs.eval_sets();
  } catch (const MissingTokenizer&) {
    assumed = true;
  }
  if (assumed) {
    const int64_t length = inputs.assumed_length();
    log::info("the data or its tokenizer is not here, so every sample is taken to have {} tokens; see data.max_length",
              length);
    workload = assumed_workload(job, inputs, length);
    assume_full_batch();
    samples = stand_in_;
    const int64_t rows = workload.batch.samples / (samples_its_batch(job) ? job.objective.generations : 1);
    updates = updates_at_pace(job.train.duration, {1, rows, workload.most_batch_tokens});
    return;
  }

  workload = training_workload(job, inputs, samples, eval);
  workload.longest_whole_row = inputs.longest_whole_row();
  updates = estimate_updates(job.train.duration, BatchOrder(samples, job.order()));
  if (samples_its_batch(job)) {
    assume_full_batch();
    return;
  }
  BatchOrder order(samples, job.order());
  do {
    const std::span<const Sample> next = order.next();
    batch.assign(next.begin(), next.end());
  } while (targets_in(batch) == 0 && order.clock().epochs < 1);
}

}  // namespace trireme
