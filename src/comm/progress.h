#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "comm/collectives.h"
#include "comm/transfer_queue.h"

namespace trireme {

// Keeps a rank's transfers moving. MPI moves data only inside its calls, so a thread makes them while the rank
// computes. It mostly sleeps, since the cores are all at work; a rank that waits makes the calls itself.
class Progress {
 public:
  Progress();
  ~Progress();

  Request start(TransferQueue& queue, const Transfer& transfer);
  void wait(Request request);
  // For how long the calling thread, while it waited, was kept from running. That is no time spent on others.
  static std::chrono::nanoseconds time_held_up();
  // Before a queue is destroyed. Only after a failure can it still hold transfers.
  void forget(const TransferQueue& queue);

 private:
  bool advance_all();
  void run_in_background();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<TransferQueue*> busy_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace trireme
