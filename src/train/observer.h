#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "store/progress.h"

namespace trireme {

struct UpdateProgress {
  int64_t update = 0;  // those done
  int64_t updates = 0;
  double loss = 0;  // not finite if the update was skipped
  double learning_rate = 0;
  double tokens_per_second = 0;
  double seconds_left = 0;
  bool is_due_in_print = false;  // by metrics.print_every
  std::string metrics;           // the objective's chief ones, if it has any besides its loss

  // Of this update alone, on all ranks.
  int64_t tokens = 0;
  double seconds = 0;
};

// How a command shows that it is at work. Everything else that it has to say goes to the log.
struct Observer {
  OnDownload download;
  std::function<void(const UpdateProgress&)> update = [](const UpdateProgress&) {};
  std::function<void(double share_done)> evaluation = [](double) {};
  // Asked on rank 0 between updates. The run then ends at once with status 0, and writes no checkpoint or model.
  std::function<bool()> wants_stop = [] { return false; };
};

}  // namespace trireme
