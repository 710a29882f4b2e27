#pragma once

#include <string>

#include "diagnose/explain/findings.h"
#include "diagnose/explain/marked_line.h"

namespace trireme::diagnose {

// Tells the lines that show training going on from those that only redraw, repeat or load something.
class ProgressReader {
 public:
  struct Reading {
    bool is_progress = false;
    bool advances = false;
    bool has_finite_loss = false;
  };

  Reading read(const MarkedLine& line);

 private:
  int last_bar_ = 0;
  int last_step_ = -1;
  int last_epoch_ = 0;
  std::string last_loss_;
};

// Adds what `line` says of the job's size and kind.
void read_job_shape(const MarkedLine& line, JobShape& job);

// The pid in NCCL's "host:pid:tid [device]".
std::optional<int> nccl_pid(std::string_view text);

}  // namespace trireme::diagnose
