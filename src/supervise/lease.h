#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "base/files.h"

namespace trireme {

// One run's hold on a folder. It needs only exclusive creation and the file server's own clock, so it works on NFS
// and Lustre, where flock may not. A thread renews it; one that is not renewed expires.
//
// The files are .lease-1, .lease-2 and so on, and the highest counts. So of two that take an expired lease over at
// once, one fails to create the next file.
class Lease {
 public:
  // Names this rank's supervisor. The lease lives as long as either of them, and passes to the ranks that it restarts.
  static constexpr const char* kHeirVariable = "TRIREME_SUPERVISOR_PROCESS";

  struct Terms {
    std::chrono::milliseconds renewal{1000};
    std::chrono::milliseconds expiry{30'000};
  };

  // Takes over at once from a dead owner on this host. For one elsewhere, it waits until the lease is renewed, which
  // is an InputError at `place`, or expires. `on_loss` is called, on another thread, if it is taken over in turn.
  Lease(fs::path folder, const std::string& place, std::function<void()> on_loss, const Terms& terms);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  bool is_held() const;

 private:
  fs::path file(int64_t generation) const;
  int64_t last_generation() const;
  void wait_until_free(int64_t generation, const std::string& place) const;
  void renew();

  fs::path folder_;
  std::function<void()> on_loss_;
  Terms terms_;
  std::string owner_;
  int64_t generation_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool released_ = false;
  std::thread thread_;
};

}  // namespace trireme
