#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "comm/nccl/module.h"

namespace trireme::nccl {

// Events that are used in turn.
class EventRing {
 public:
  EventRing(Api& api, size_t count);
  EventRing(const EventRing&) = delete;
  EventRing& operator=(const EventRing&) = delete;
  ~EventRing();

  Event operator[](int64_t turn) const { return events_[turn % events_.size()]; }

 private:
  Api& api_;
  std::vector<Event> events_;
};

// An NCCL communicator and its stream.
//
// Any NCCL call may hold up all that follows it: on the host, while it connects peers; on the GPU, where streams share
// hardware queues and where loading a kernel waits for those that run. So calls are launched in an order that would
// end even if each one blocked. Collectives come in such an order anyway. A pipeline gives its receives early, so they
// are held back, until they are waited for or can share a group with the next send. Each rank then meets its messages
// in the order of the schedule's timeline, and the earliest one that is outstanding always has both its ends.
class Communicator {
 public:
  Communicator(Api& api, const std::string& id, int rank, int ranks);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // The transfer starts after the work that `after` has been given so far. Returns its number.
  int64_t start(const Transfer& transfer, Stream after);
  // An event that is reached once that transfer has ended.
  Event end_of(int64_t number);
  // NCCL connects a pair of ranks in the first group that uses it, and both must then have the same calls there.
  void connect_neighbours();

  bool is_idle() const;
  // These two are for any thread. After `abort`, every call throws.
  void check() const;
  void abort() noexcept;

 private:
  void launch_held(size_t count);
  void launch(std::span<const Call> calls, std::span<const int64_t> numbers);

  Api& api_;
  int rank_;
  int ranks_;
  // By a transfer's number. One that has lost its turn is waited for through a later one, which only costs time.
  EventRing ends_;
  EventRing marks_;  // of the stream that a transfer follows, and of the last launch
  Comm comm_;
  Stream stream_;
  uintptr_t greetings_ = 0;
  int64_t started_ = 0;
  std::vector<Call> held_;
  std::vector<int64_t> held_numbers_;
  std::atomic<bool> is_aborted_ = false;
};

}  // namespace trireme::nccl
