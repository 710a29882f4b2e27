#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "comm/collectives.h"
#include "comm/transfer_queue.h"

namespace trireme {

// A call as ranks compare it: those with the same channel and number must read the same.
struct CallNote {
  std::string channel;  // a group, or one direction between two of its ranks
  int64_t number = 0;   // from 1
  std::string text;     // "all-reduce of 4,096 bytes of fp32"
};

// A rank's recent calls on all its groups. The rank writes it, with no allocation, and its watchdog reads it.
class CallRecord {
 public:
  struct Call {
    std::optional<TransferKind> kind;  // none for a call that moves no tensor
    DType dtype = DType::kF32;
    int64_t bytes = 0;
    int peer = -1;  // or the root; like all ranks here, of the world
    int self = 0;
    int group = 0;  // numbered alike by its members
    int first_member = 0;
    int members = 0;
    int64_t number = 0;
    const char* name = "";  // if it has no kind
    Request request;
  };

  // From one to the other, the rank counts as waiting: the call itself may block, as NCCL's do to connect peers.
  void begin_call(const Call& call);
  void end_call(Request request);
  void begin_wait(Request request);
  void end_wait();
  // A GPU waits long after the host has moved on. Whoever watches it says for what, and for how much longer it has.
  void note_device_wait(std::optional<Request> request, std::chrono::nanoseconds more);

  // The calls around the one that is waited for, or else the last ones.
  std::vector<CallNote> recent() const;
  // "all-reduce of 24 bytes of fp64 among 4 ranks"; empty unless the rank is waiting now.
  std::string waiting_in() const;
  // For the rank's own thread to ask.
  double seconds_waited() const;

 private:
  std::optional<size_t> index_of_awaited() const;

  mutable std::mutex mutex_;
  std::vector<Call> ring_ = std::vector<Call>(4096);  // more than a host can be ahead of its GPU
  size_t added_ = 0;
  std::array<size_t, 2> open_calls_{};  // a call on the GPUs may make one on the hosts
  size_t depth_ = 0;
  std::optional<Request> awaited_;
  std::optional<Request> awaited_by_device_;
  int64_t wait_began_ = 0;  // these in nanoseconds
  int64_t waited_ = 0;
};

// `world` and every group split from it, with their calls written into `record`. Worlds that share a record each have
// their own `number`.
std::unique_ptr<Collectives> with_record(std::unique_ptr<Collectives> world, CallRecord& record, int number = 0);

}  // namespace trireme
