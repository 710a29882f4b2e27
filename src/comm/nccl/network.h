#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "comm/call_record.h"
#include "comm/nccl/communicator.h"
#include "comm/nccl/wait_log.h"

namespace trireme::nccl {

// A rank's communicators, and a thread that watches them: for errors, which NCCL only tells when asked, and for what
// the GPU is waiting in. That is not the watchdog's thread, since a driver in trouble may never answer.
class Network {
 public:
  struct Setup {
    int gpu = 0;
    std::function<Stream()> current_stream;  // which is the compute stream when the network is made
    // Called once, on the watching thread, for a failure that the rank's own thread may never see. It must not block.
    std::function<void(const std::exception&)> on_failure;
  };

  Network(Api& api, CallRecord& record, Setup setup);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // The group of all ranks, for tensors on their GPUs. `hosts` is the same group on the hosts, through which they
  // start NCCL and exchange texts. All ranks call it at once. Both this and `hosts` must outlive the result.
  std::unique_ptr<Collectives> connect(Collectives& hosts);

  // Ends all transfers, so that no kernel goes on waiting for a peer. What they were to write is then unspecified.
  // From any thread.
  void abort();

 private:
  class Group;

  struct Member {
    std::vector<int> ranks;
    std::unique_ptr<Communicator> communicator;
  };

  // Groups of the same ranks share one, since each takes device memory.
  Communicator& communicator_of(std::vector<int> ranks, Collectives& hosts);
  void abort_if_busy();
  void watch();

  Api& api_;
  CallRecord& record_;
  Setup setup_;
  WaitLog waits_;
  std::mutex mutex_;  // for `members_`, which only the rank's own thread changes
  std::vector<Member> members_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace trireme::nccl
