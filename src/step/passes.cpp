#include "step/passes.h"

#include <algorithm>

namespace trireme {

Passes::Passes(const RankMemory& memory, const StepSettings& settings, const Placement& placement, Weights& weights)
    : device_(memory.device.device()),
      placement_(placement),
      pipeline_(placement.mesh().pipeline()),
      pass_(settings.pass()),
      width_(settings.architecture.width),
      schedule_(settings.layout.pipeline, settings.layout.interleave),
      packer_({.capacity = settings.microbatch_tokens,
               .multiple = int64_t{settings.layout.data()} * schedule_.multiple(),
               .most_samples = settings.batch.samples,
               .longest_sample = settings.batch.longest_sample}),
      flat_(pass_.tokens, settings.token_multiple(), std::ssize(settings.architecture.channels)),
      draws_(settings.architecture.has_dropout() ? pass_.tokens : 0),
      target_draws_(settings.architecture.has_head_dropout() ? pass_.tokens + 1 : 0),
      short_context_(pass_.positions > settings.architecture.short_context() ? settings.architecture.short_context()
                                                                             : 0),
      stage_(memory.device, placement.mesh().tensor(), placement.mesh().experts().tensor(), settings.architecture,
             placement.table(), weights, pass_, placement.ranges()) {
  Arena& arena = memory.device;
  annotations_.indices.reserve(pass_.indices);
  annotations_.values.reserve(pass_.values);
  const int most = static_cast<int>(packer_.most_microbatches() / settings.layout.data());
  const PipelineSchedule::Needs needs = schedule_.reserve(pipeline_.rank(), most, settings.trains);
  for (int i = 0; i < needs.slots; ++i) saved_.push_back(stage_.take_saved_activations(arena, &memory.host));

  for (int i = 0; i < needs.mailboxes; ++i)
    mailboxes_.push_back({arena.take(Use::kCommunication, DType::kF32, 1, message_size(pass_.tokens))});
  if (settings.trains)
    d_stream_ = arena.take(Use::kWorkspace, DType::kF32, pass_.tokens / settings.layout.tensor, width_);
}

std::span<const Sample> Passes::samples_of(int microbatch, int data_rank) const {
  return packer_.microbatch(int64_t{microbatch} * placement_.layout().data() + data_rank);
}

TokenCounts Passes::count_tokens(int microbatch) const {
  const int ranks = placement_.layout().expert;
  const int first = placement_.mesh().data_rank() / ranks * ranks;
  TokenCounts counts{.real = tokens_in(samples_of(microbatch))};
  for (const Sample& sample : samples_of(microbatch)) counts.texts += sample.texts();
  for (int rank = first; rank < first + ranks; ++rank)
    counts.exchanged = std::max(counts.exchanged, flat_.tokens_for(samples_of(microbatch, rank)));
  return counts;
}

int64_t Passes::message_size(int64_t tokens) const {
  return tokens / placement_.layout().tensor * width_ + tokens * stage_.carry_width();
}

int64_t Passes::tokens_here() const {
  int64_t tokens = 0;
  for (int microbatch = 0; microbatch < microbatches(); ++microbatch) tokens += tokens_in(samples_of(microbatch));
  return tokens;
}

void Passes::run(Objective& objective, const Objective::Totals& totals, const std::optional<Training>& training) {
  using enum PipelineAction::Kind;
  schedule_.build(pipeline_.rank(), microbatches(), /*backward=*/training.has_value());
  expect(schedule_.needs().slots <= std::ssize(saved_) && schedule_.needs().mailboxes <= std::ssize(mailboxes_),
         "a schedule needs no more buffers than were reserved");

  for (const PipelineAction& action : schedule_.actions()) {
    switch (action.kind) {
      case kReceive: start_receiving(action); break;
      case kForward: forward(action, {objective, totals, training}); break;
      case kBackward: backward(action, {objective, totals, training}); break;
      case kSent: pipeline_.wait(mailboxes_[action.outbox].transfer); break;
    }
  }
}

// The range with nobody to send to ends in the head. When training, the head waits for the backward pass, so that its
// logits are made once and never kept.
void Passes::forward(const PipelineAction& action, const Work& work) {
  const std::optional<Training>& training = work.training;
  SavedActivations& saved = saved_[action.slot];
  const BlockRange& range = placement_.ranges()[action.range];
  upload(action.microbatch, saved, work);
  take_message(action, {stage_.input(range, saved), saved.carry()});
  stage_.forward(range, saved, training ? training->expert_loads : Tensor{});
  send_message(action, {saved.output(), saved.carry()});
  if (!training && action.outbox < 0) run_head(saved, nullptr, work);
}

// The gradient comes from the next range, or else from the head.
void Passes::backward(const PipelineAction& action, const Work& work) {
  const SavedActivations& saved = saved_[action.slot];
  StreamGradient d_stream{d_stream_.first_rows(saved.output().rows)};
  if (action.inbox < 0) {
    stage_.balance(saved, work.training->balancing_loss, work.training->sample_share);
    run_head(saved, &d_stream, work);
  }
  take_message(action, {d_stream.values, stage_.d_carry(saved)});
  stage_.backward(placement_.ranges()[action.range], saved, d_stream);
  send_message(action, {d_stream.values, stage_.d_carry(saved)});
}

void Passes::run_head(const SavedActivations& saved, StreamGradient* d_stream, const Work& work) {
  stage_.run_head(saved, d_stream, [&](const HeadPass& pass) { work.objective.run(stage_, pass, work.totals); });
}

void Passes::upload(int microbatch, SavedActivations& saved, const Work& work) {
  const std::optional<Training>& training = work.training;
  flat_.assign(samples_of(microbatch));
  // A token's dropout follows from its sample and position, and so not from where it was packed.
  const auto draws = std::span(draws_).first(training && !draws_.empty() ? flat_.ids.size() : 0);
  for (size_t t = 0; t < draws.size(); ++t) {
    const auto sample = static_cast<uint64_t>(flat_.sample_indices[t]);
    draws[t] = static_cast<int32_t>(training->dropout.bits(sample << 32 | static_cast<uint32_t>(flat_.positions[t])));
  }
  const auto target_draws =
      std::span(target_draws_).first(training && !target_draws_.empty() ? flat_.target_rows.size() : 0);
  for (size_t i = 0; i < target_draws.size(); ++i) target_draws[i] = draws[std::max(flat_.target_rows[i], 0)];
  for (size_t i = 1; short_context_ > 0 && i < flat_.sample_starts.size(); ++i) {
    const auto positions = std::span(flat_.positions).first(flat_.sample_starts[i]).subspan(flat_.sample_starts[i - 1]);
    if (std::ssize(positions) <= short_context_) continue;
    for (int32_t& position : positions) position += static_cast<int32_t>(short_context_);
  }
  annotations_.indices.clear();
  annotations_.values.clear();
  work.objective.annotate({samples_of(microbatch), flat_, training ? &training->dropout : nullptr}, annotations_);
  saved.upload(device_,
               {flat_.ids, flat_.positions, flat_.sample_starts, flat_.target_rows, flat_.target_ids, flat_.channel_ids,
                draws, annotations_.indices, target_draws},
               count_tokens(microbatch), annotations_.values);
}

void Passes::start_receiving(const PipelineAction& action) {
  Mailbox& inbox = mailboxes_[action.inbox];
  const int64_t size = message_size(flat_.tokens_for(samples_of(action.microbatch)));
  inbox.transfer = pipeline_.receive(inbox.buffer.col_range(0, size), action.peer);
}

void Passes::take_message(const PipelineAction& action, const Message& to) {
  if (action.inbox < 0) return;
  const Mailbox& inbox = mailboxes_[action.inbox];
  pipeline_.wait(inbox.transfer);
  int64_t size = 0;
  for (const Tensor& part : {to.stream, to.carry}) {
    if (part) device_.run(op::Copy{part, inbox.buffer.view(part.rows, part.cols, size)});
    size += part.rows * part.cols;
  }
}

void Passes::send_message(const PipelineAction& action, const Message& from) {
  if (action.outbox < 0) return;
  Mailbox& outbox = mailboxes_[action.outbox];
  int64_t size = 0;
  for (const Tensor& part : {from.stream, from.carry}) {
    if (part) device_.run(op::Copy{outbox.buffer.view(part.rows, part.cols, size), part});
    size += part.rows * part.cols;
  }
  outbox.transfer = pipeline_.send(outbox.buffer.col_range(0, size), action.peer);
}

}  // namespace trireme
