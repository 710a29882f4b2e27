#include "parallel/pipeline_schedule.h"

#include <algorithm>

#include "base/error.h"

namespace trireme {
namespace {

int take_free(std::vector<bool>& busy) {
  const auto index = static_cast<int>(std::find(busy.begin(), busy.end(), false) - busy.begin());
  if (index == std::ssize(busy)) busy.push_back(false);
  busy[index] = true;
  return index;
}

int64_t cost_of(bool backward) { return backward ? 2 : 1; }

}  // namespace

// A stage warms up with forward passes until the first gradient can be back, then alternates, then drains.
// Interleaved, it takes the microbatches in groups of `stages_` through each of its ranges in turn.
PipelineSchedule::Pass PipelineSchedule::nth_pass(int stage, int index) const {
  const int each_way = microbatches_ * interleave_;
  const int later_stages = stages_ - 1 - stage;
  const int lead = interleave_ == 1 ? later_stages : 2 * later_stages + (interleave_ - 1) * stages_;
  const int warmup = backward_ ? std::min(lead, each_way) : each_way;

  const int alternating = index - warmup;
  const bool draining = alternating >= 2 * (each_way - warmup);
  const bool backward = alternating >= 0 && (draining || alternating % 2 == 1);
  int number = index;
  if (alternating >= 0) number = draining ? index - each_way : alternating / 2 + (backward ? 0 : warmup);

  const int turn = number / stages_ % interleave_;
  return {.microbatch = number / ranges() * stages_ + number % stages_,
          .range = (backward ? interleave_ - 1 - turn : turn) * stages_ + stage,
          .backward = backward};
}

PipelineSchedule::Timing& PipelineSchedule::timing(const Pass& pass) {
  return timings_[(static_cast<size_t>(pass.microbatch) * ranges() + pass.range) * 2 + (pass.backward ? 1 : 0)];
}

PipelineSchedule::Pass PipelineSchedule::neighbour(const Pass& pass, int direction) {
  return {pass.microbatch, pass.range + (pass.backward ? -direction : direction), pass.backward};
}

// Each pass starts as soon as its stage is free and its input is made.
void PipelineSchedule::lay_timeline() {
  timings_.assign(static_cast<size_t>(microbatches_) * ranges() * 2, {});
  laid_.assign(stages_, 0);
  int64_t span = 0;
  for (bool moved = true; moved;) {
    moved = false;
    for (int stage = 0; stage < stages_; ++stage) {
      for (int& index = laid_[stage]; index < passes_per_stage(); ++index) {
        const Pass pass = nth_pass(stage, index);
        const Pass sender = neighbour(pass, -1);
        if (exists(sender) && timing(sender).end == 0) break;
        const int64_t stage_free = index == 0 ? 0 : timing(nth_pass(stage, index - 1)).end;
        timing(pass).end = std::max(stage_free, exists(sender) ? timing(sender).end : 0) + cost_of(pass.backward);
        span = std::max(span, timing(pass).end);
        moved = true;
      }
    }
  }
  expect(std::ranges::count(laid_, passes_per_stage()) == stages_, "the stages' passes fit on one timeline");
  bubble_ = 1 - static_cast<double>(microbatches_ * interleave_ * (backward_ ? 3 : 1)) / static_cast<double>(span);
}

void PipelineSchedule::write_program(int stage) {
  using enum PipelineAction::Kind;
  constexpr int kSendsInFlight = 2;

  // What this stage receives, in the order in which it is sent.
  arrivals_.clear();
  for (int index = 0; index < passes_per_stage(); ++index) {
    if (const Pass pass = nth_pass(stage, index); exists(neighbour(pass, -1))) arrivals_.push_back(pass);
  }
  const auto sent_at = [&](const Pass& pass) { return timing(neighbour(pass, -1)).end; };
  std::ranges::sort(arrivals_, {}, [&](const Pass& pass) { return std::pair(sent_at(pass), pass.backward); });

  const auto finish_send = [&](int index) {
    const int outbox = index < 0 ? -1 : timing(nth_pass(stage, index)).outbox;
    if (outbox < 0) return;
    actions_.push_back({.kind = kSent, .outbox = outbox});
    mailbox_busy_[outbox] = false;
  };

  auto arrival = arrivals_.begin();
  for (int index = 0; index < passes_per_stage(); ++index) {
    const Pass pass = nth_pass(stage, index);
    Timing& own = timing(pass);
    for (; arrival != arrivals_.end() && sent_at(*arrival) <= own.end; ++arrival) {
      timing(*arrival).inbox = take_free(mailbox_busy_);
      actions_.push_back({.kind = kReceive,
                          .microbatch = arrival->microbatch,
                          .inbox = timing(*arrival).inbox,
                          .peer = neighbour(*arrival, -1).range % stages_});
    }
    finish_send(index - kSendsInFlight);

    // A pass has copied its input before it writes its output, so the two may share a mailbox.
    if (own.inbox >= 0) mailbox_busy_[own.inbox] = false;
    const Pass receiver = neighbour(pass, +1);
    if (exists(receiver)) own.outbox = take_free(mailbox_busy_);
    own.slot = pass.backward ? timing({pass.microbatch, pass.range, false}).slot : take_free(slot_busy_);
    actions_.push_back({pass.backward ? kBackward : kForward, pass.microbatch, pass.range / stages_, own.slot,
                        own.inbox, own.outbox, exists(receiver) ? receiver.range % stages_ : -1});
    if (pass.backward || !backward_) slot_busy_[own.slot] = false;
  }
  for (int index = passes_per_stage() - kSendsInFlight; index < passes_per_stage(); ++index) finish_send(index);
}

PipelineSchedule::Needs PipelineSchedule::reserve(int stage, int most_microbatches, bool backward) {
  build(stage, most_microbatches, false);
  const Needs forward_only = needs();
  build(stage, most_microbatches, backward);
  return {std::max(needs().slots, forward_only.slots), std::max(needs().mailboxes, forward_only.mailboxes)};
}

void PipelineSchedule::build(int stage, int microbatches, bool backward) {
  expect(microbatches > 0 && microbatches % multiple() == 0, "the microbatches fill the schedule's groups");
  microbatches_ = microbatches;
  backward_ = backward;
  actions_.clear();
  slot_busy_.clear();
  mailbox_busy_.clear();
  lay_timeline();
  write_program(stage);
}

}  // namespace trireme
