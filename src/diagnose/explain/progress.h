#pragma once

#include <string>

#include "diagnose/explain/marked_line.h"

namespace trireme::diagnose {

// Tells the lines that show training going on from those that only redraw, repeat or load something.
class ProgressReader {
 public:
  struct Reading {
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

}  // namespace trireme::diagnose
