#pragma once

#include <array>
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
    std::optional<TransferKind> kind;  // none for an exchange of texts
    DType dtype = DType::kF32;
    int64_t bytes = 0;
    int peer = -1;  // or the root; like all ranks here, of the world
    int self = 0;
    int group = 0;  // numbered alike by its members
    int first_member = 0;
    int members = 0;
    int64_t number = 0;
    Request request;
  };

  void add(const Call& call);
  void begin_wait(Request request);
  void end_wait();

  std::vector<CallNote> recent() const;
  // "all-reduce of 24 bytes of fp64 among 4 ranks"; empty unless the rank is waiting now.
  std::string waiting_in() const;
  // For the rank's own thread to ask.
  double seconds_waited() const;

 private:
  mutable std::mutex mutex_;
  std::array<Call, 64> ring_;
  size_t added_ = 0;
  std::optional<Request> awaited_;
  int64_t wait_began_ = 0;  // these in nanoseconds
  int64_t waited_ = 0;
};

// `world` and every group split from it, with their calls written into `record`.
std::unique_ptr<Collectives> with_record(std::unique_ptr<Collectives> world, CallRecord& record);

}  // namespace trireme
