#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace trireme {

// One step of a stage's program. A mailbox is a buffer for one message between neighbouring stages; a slot
// holds one microbatch's saved activations in one range of blocks.
struct PipelineAction {
  enum class Kind {
    kReceive,   // starts receiving `microbatch` from `peer` into `inbox`
    kForward,   // waits for `inbox` if there is one, computes, and starts sending `outbox` to `peer` if there is one
    kBackward,  // the same
    kSent,      // waits until `outbox` has left
  };

  Kind kind;
  int microbatch = -1;
  int range = -1;  // among this stage's ranges
  int slot = -1;
  int inbox = -1;
  int outbox = -1;
  int peer = -1;
};

// One-forward-one-backward pipeline schedules, plain and interleaved, as data.
//
// All stages' passes are first laid on one ideal timeline. A stage then starts each receive before the moment at
// which the message leaves on that timeline, and waits only for what has happened on it. So the timeline is itself
// a run in which nobody is stuck, and since the programs do not branch, no run can deadlock.
class PipelineSchedule {
 public:
  struct Needs {
    int slots = 0;
    int mailboxes = 0;
  };

  PipelineSchedule(int stages, int interleave) : stages_(stages), interleave_(interleave) {}

  // The number of microbatches must be a multiple of this.
  int multiple() const { return interleave_ > 1 ? stages_ : 1; }

  // Enough for any program of up to `most_microbatches`, which `build` then makes without allocating.
  Needs reserve(int stage, int most_microbatches, bool backward);
  void build(int stage, int microbatches, bool backward);

  std::span<const PipelineAction> actions() const { return actions_; }
  Needs needs() const { return {static_cast<int>(slot_busy_.size()), static_cast<int>(mailbox_busy_.size())}; }
  // The share of the timeline in which a stage is idle, if all do equal work.
  double bubble() const { return bubble_; }

 private:
  // One microbatch through one range, in one direction. `range` counts over all stages.
  struct Pass {
    int microbatch;
    int range;
    bool backward;
  };

  struct Timing {
    int64_t end = 0;  // 0 until it is laid on the timeline
    int inbox = -1;
    int outbox = -1;
    int slot = -1;
  };

  int ranges() const { return stages_ * interleave_; }
  int passes_per_stage() const { return microbatches_ * interleave_ * (backward_ ? 2 : 1); }
  Pass nth_pass(int stage, int index) const;
  Timing& timing(const Pass& pass);
  // The pass that sends to this one (-1) or that it sends to (+1); its range may be out of bounds.
  static Pass neighbour(const Pass& pass, int direction);
  bool exists(const Pass& pass) const { return pass.range >= 0 && pass.range < ranges(); }
  void lay_timeline();
  void write_program(int stage);

  int stages_;
  int interleave_;
  int microbatches_ = 0;
  bool backward_ = false;
  double bubble_ = 0;
  std::vector<Timing> timings_;
  std::vector<int> laid_;
  std::vector<Pass> arrivals_;
  std::vector<bool> slot_busy_;
  std::vector<bool> mailbox_busy_;
  std::vector<PipelineAction> actions_;
};

}  // namespace trireme
