#include "parallel/pipeline_schedule.h"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "base/error.h"

namespace trireme::test {
namespace {

using Kind = PipelineAction::Kind;

// Runs all stages' programs under the strictest rules: messages are not buffered, and those between two stages
// are matched in order. Programs do not branch, so if this one order of events ends, every order does.
class Simulation {
 public:
  Simulation(int stages, int interleave, int microbatches, bool backward)
      : stages_(stages), ranges_(stages * interleave) {
    for (int stage = 0; stage < stages; ++stage) {
      PipelineSchedule schedule(stages, interleave);
      schedule.build(stage, microbatches, backward);
      stages_[stage].program.assign(schedule.actions().begin(), schedule.actions().end());
      stages_[stage].keeps_slots = backward;
    }
  }

  // Returns the number of distinct passes that ran; -1 for a deadlock.
  int run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int stage = 0; stage < std::ssize(stages_); ++stage) {
        for (auto& program = stages_[stage].program; !program.empty() && attempt(stage, program.front());
             program.pop_front())
          moved = true;
      }
    }
    for (const Stage& stage : stages_) {
      if (!stage.program.empty() || !stage.mailboxes.empty() || !stage.slots.empty()) return -1;
    }
    return static_cast<int>(done_.size());
  }

 private:
  using Pass = std::tuple<int, int, bool>;  // microbatch, range, backward

  struct Mailbox {
    Pass for_pass;
    bool delivered = false;
  };
  struct Stage {
    std::deque<PipelineAction> program;
    std::map<int, Mailbox> mailboxes;
    std::map<int, Pass> slots;
    bool keeps_slots = false;
  };
  struct Wire {
    std::deque<Mailbox*> sends;
    std::deque<Mailbox*> receives;
  };

  void post(int stage, int box, const Pass& pass, int from, int to) {
    const auto [mailbox, was_free] = stages_[stage].mailboxes.insert({box, {pass}});
    expect(was_free, "a mailbox holds one message at a time");
    Wire& wire = wires_[{from, to}];
    (stage == from ? wire.sends : wire.receives).push_back(&mailbox->second);
    if (wire.sends.empty() || wire.receives.empty()) return;
    expect(std::get<0>(wire.sends.front()->for_pass) == std::get<0>(wire.receives.front()->for_pass),
           "the sizes match");
    wire.sends.front()->delivered = true;
    *wire.receives.front() = *wire.sends.front();
    wire.sends.pop_front();
    wire.receives.pop_front();
  }

  bool attempt(int index, const PipelineAction& action) {
    Stage& stage = stages_[index];
    if (action.kind == Kind::kReceive) {
      post(index, action.inbox, {action.microbatch, 0, false}, action.peer, index);
      return true;
    }
    const int awaited = action.kind == Kind::kSent ? action.outbox : action.inbox;
    if (awaited >= 0 && !stage.mailboxes.at(awaited).delivered) return false;
    if (action.kind == Kind::kSent) return stage.mailboxes.erase(awaited) == 1;

    const bool backward = action.kind == Kind::kBackward;
    const int range = action.range * static_cast<int>(stages_.size()) + index;
    const Pass pass = {action.microbatch, range, backward};
    expect(awaited >= 0 ? stage.mailboxes.at(awaited).for_pass == pass : range == (backward ? ranges_ - 1 : 0),
           "a pass gets its own input");
    stage.mailboxes.erase(awaited);
    if (backward) {
      expect(stage.slots.at(action.slot) == Pass(action.microbatch, range, false), "the activations are its own");
      stage.slots.erase(action.slot);
    } else if (stage.keeps_slots) {
      expect(stage.slots.insert({action.slot, pass}).second, "a slot holds one microbatch at a time");
    }
    if (action.outbox >= 0)
      post(index, action.outbox, {action.microbatch, range + (backward ? -1 : 1), backward}, index, action.peer);
    return done_.insert(pass).second;
  }

  std::vector<Stage> stages_;
  int ranges_;
  std::map<std::pair<int, int>, Wire> wires_;
  std::set<Pass> done_;
};

template <class Body>
void for_many_sizes(const Body& body) {
  for (const int stages : {1, 2, 3, 4, 5, 8, 16}) {
    for (int interleave = 1; interleave <= (stages > 1 ? 4 : 1); ++interleave) {
      const int multiple = PipelineSchedule(stages, interleave).multiple();
      for (int microbatches = multiple; microbatches <= 4 * stages + 2; microbatches += multiple) {
        SCOPED_TRACE(::testing::Message()
                     << stages << " stages, " << interleave << " ranges each, " << microbatches << " microbatches");
        body(stages, interleave, microbatches);
      }
    }
  }
}

TEST(PipelineSchedule, NeverDeadlocksAndRunsEveryPassOnceOnItsOwnData) {
  for_many_sizes([](int stages, int interleave, int microbatches) {
    EXPECT_EQ(Simulation(stages, interleave, microbatches, true).run(), 2 * stages * interleave * microbatches);
    EXPECT_EQ(Simulation(stages, interleave, microbatches, false).run(), stages * interleave * microbatches);
  });
}

TEST(PipelineSchedule, WhatIsReservedIsEnoughForFewerMicrobatchesToo) {
  for_many_sizes([](int stages, int interleave, int microbatches) {
    PipelineSchedule schedule(stages, interleave);
    for (int stage = 0; stage < stages; ++stage) {
      const PipelineSchedule::Needs more = schedule.reserve(stage, microbatches + schedule.multiple(), true);
      const PipelineSchedule::Needs fewer = schedule.reserve(stage, microbatches, true);
      EXPECT_TRUE(fewer.slots <= more.slots && fewer.mailboxes <= more.mailboxes);
      EXPECT_LE(more.mailboxes, stages + 6);
    }
  });
}

TEST(PipelineSchedule, HasTheKnownBubbleAndKeepsFewMicrobatches) {
  PipelineSchedule plain(4, 1);
  plain.build(0, 16, true);
  EXPECT_DOUBLE_EQ(plain.bubble(), 3.0 / 19);
  EXPECT_EQ(plain.needs().slots, 4);
  PipelineSchedule interleaved(4, 2);
  interleaved.build(0, 16, true);
  EXPECT_DOUBLE_EQ(interleaved.bubble(), 3.0 / 35);
}

}  // namespace
}  // namespace trireme::test
