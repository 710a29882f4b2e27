#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "comm/collectives.h"
#include "comm/nccl/communicator.h"

namespace trireme::nccl {

// Where the GPU's streams have been told to wait for transfers. An event before and one after each wait let another
// thread see which of them holds the GPU up now, however far ahead the host is.
class WaitLog {
 public:
  struct Sight {
    std::optional<Request> awaited;  // by the compute stream if that waits, else by any
    bool holds_up_compute = false;
    bool has_moved = false;  // some wait has ended since the last look
  };

  WaitLog(Api& api, Stream compute);

  // From one thread. The stream's later work waits for `end`.
  void wait(Stream stream, Event end, Request request);
  // From one other thread.
  Sight look();

 private:
  struct Wait {
    Stream stream;
    Request request;
    bool has_ended;
  };

  Api& api_;
  Stream compute_;
  std::vector<Wait> waits_;
  EventRing before_;
  EventRing after_;
  std::atomic<int64_t> added_ = 0;
  std::atomic<int64_t> retired_ = 0;
  std::vector<Stream> seen_;  // in this look, at a wait that has not ended
};

}  // namespace trireme::nccl
