#include "step/passes.h"

#include <algorithm>

namespace trireme {

Passes::Passes(Arena& arena, const StepSettings& settings, const Placement& placement, Weights& weights)
    : device_(arena.device()),
      placement_(placement),
      pipeline_(placement.mesh().pipeline()),
      pass_(settings.pass()),
      schedule_(settings.layout.pipeline, settings.layout.interleave),
      packer_({.capacity = settings.microbatch_tokens,
               .multiple = int64_t{settings.layout.data()} * schedule_.multiple(),
               .most_samples = settings.batch.samples,
               .longest_sample = settings.batch.longest_sample}),
      flat_(pass_.tokens, settings.token_multiple(), std::ssize(settings.architecture.channels)),
      draws_(settings.architecture.has_dropout() ? pass_.tokens : 0),
      target_weights_(settings.loss_group, settings.batch.samples, pass_.tokens),
      short_context_(pass_.positions > settings.architecture.short_context() ? settings.architecture.short_context()
                                                                             : 0),
      stage_(arena, placement.mesh().tensor(), settings.architecture, placement.table(), weights, pass_,
             placement.ranges()) {
  const int most = static_cast<int>(packer_.most_microbatches() / settings.layout.data());
  const PipelineSchedule::Needs needs = schedule_.reserve(pipeline_.rank(), most, settings.trains);
  for (int i = 0; i < needs.slots; ++i) saved_.push_back(stage_.take_saved_activations(arena));

  const auto take_stream = [&](Use use) {
    return arena.take(use, DType::kF32, pass_.tokens / settings.layout.tensor, settings.architecture.width);
  };
  for (int i = 0; i < needs.mailboxes; ++i) mailboxes_.push_back({take_stream(Use::kCommunication)});
  if (settings.trains) d_stream_ = take_stream(Use::kWorkspace);
}

std::span<const Sample> Passes::samples_of(int microbatch) const {
  return packer_.microbatch(int64_t{microbatch} * placement_.layout().data() + placement_.mesh().data_rank());
}

int64_t Passes::tokens_here() const {
  int64_t tokens = 0;
  for (int microbatch = 0; microbatch < microbatches(); ++microbatch) tokens += tokens_in(samples_of(microbatch));
  return tokens;
}

void Passes::run(const Tensor& totals, const std::optional<Training>& training) {
  using enum PipelineAction::Kind;
  schedule_.build(pipeline_.rank(), microbatches(), /*backward=*/training.has_value());
  expect(schedule_.needs().slots <= std::ssize(saved_) && schedule_.needs().mailboxes <= std::ssize(mailboxes_),
         "a schedule needs no more buffers than were reserved");

  for (const PipelineAction& action : schedule_.actions()) {
    switch (action.kind) {
      case kReceive: start_receiving(action); break;
      case kForward: forward(action, totals, training); break;
      case kBackward: backward(action, totals, training->gradient_scale); break;
      case kSent: pipeline_.wait(mailboxes_[action.outbox].transfer); break;
    }
  }
}

// The range with nobody to send to ends in the head. When training, the head waits for the backward pass, so that its
// logits are made once and never kept.
void Passes::forward(const PipelineAction& action, const Tensor& totals, const std::optional<Training>& training) {
  SavedActivations& saved = saved_[action.slot];
  const BlockRange& range = placement_.ranges()[action.range];
  upload(action.microbatch, saved, training);
  take_message(action, stage_.input(range, saved));
  stage_.forward(range, saved);
  send_message(action, saved.output());
  if (!training && action.outbox < 0) stage_.score(saved, totals);
}

// The gradient comes from the next range, or else from the head.
void Passes::backward(const PipelineAction& action, const Tensor& totals, float gradient_scale) {
  const SavedActivations& saved = saved_[action.slot];
  StreamGradient d_stream{d_stream_.first_rows(saved.output().rows)};
  if (action.inbox < 0) stage_.score_and_backward(saved, totals, gradient_scale, d_stream);
  take_message(action, d_stream.values);
  stage_.backward(placement_.ranges()[action.range], saved, d_stream);
  send_message(action, d_stream.values);
}

void Passes::upload(int microbatch, SavedActivations& saved, const std::optional<Training>& training) {
  flat_.assign(samples_of(microbatch));
  // A token's dropout follows from its sample and position, and so not from where it was packed.
  const auto draws = std::span(draws_).first(training && !draws_.empty() ? flat_.ids.size() : 0);
  for (size_t t = 0; t < draws.size(); ++t) {
    const auto sample = static_cast<uint64_t>(flat_.sample_indices[t]);
    draws[t] = static_cast<int32_t>(training->dropout.bits(sample << 32 | static_cast<uint32_t>(flat_.positions[t])));
  }
  for (size_t i = 1; short_context_ > 0 && i < flat_.sample_starts.size(); ++i) {
    const auto positions = std::span(flat_.positions).first(flat_.sample_starts[i]).subspan(flat_.sample_starts[i - 1]);
    if (std::ssize(positions) <= short_context_) continue;
    for (int32_t& position : positions) position += static_cast<int32_t>(short_context_);
  }
  saved.upload(
      device_,
      {flat_.ids, flat_.positions, flat_.sample_starts, flat_.target_rows, flat_.target_ids, flat_.channel_ids, draws},
      training ? target_weights_.of(flat_) : std::span<const float>());
}

void Passes::start_receiving(const PipelineAction& action) {
  Mailbox& inbox = mailboxes_[action.inbox];
  const int64_t rows = flat_.tokens_for(samples_of(action.microbatch)) / placement_.layout().tensor;
  inbox.transfer = pipeline_.receive(inbox.buffer.first_rows(rows), action.peer);
}

void Passes::take_message(const PipelineAction& action, const Tensor& to) {
  if (action.inbox < 0) return;
  const Mailbox& inbox = mailboxes_[action.inbox];
  pipeline_.wait(inbox.transfer);
  device_.run(op::Copy{to, inbox.buffer.first_rows(to.rows)});
}

void Passes::send_message(const PipelineAction& action, const Tensor& from) {
  if (action.outbox < 0) return;
  Mailbox& outbox = mailboxes_[action.outbox];
  device_.run(op::Copy{outbox.buffer.first_rows(from.rows), from});
  outbox.transfer = pipeline_.send(outbox.buffer.first_rows(from.rows), action.peer);
}

}  // namespace trireme
