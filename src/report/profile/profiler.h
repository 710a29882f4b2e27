#pragma once

#include <memory>

#include "base/files.h"
#include "comm/collectives.h"
#include "device/device.h"
#include "report/profile/timeline.h"

namespace trireme::report {

// Stands between a step and its two seams, and times every call. A GPU is timed by events, so it runs ahead and
// overlaps its streams as it otherwise would.
class Profiler {
 public:
  Profiler(Device& device, Collectives& world, DType precision);
  ~Profiler();

  Device& device() { return *device_; }
  Collectives& world() { return *world_; }
  Timeline& timeline() { return timeline_; }

  // All ranks call it. Other work on the cores can only lower a CPU's limit, so the highest counts.
  void measure_limit();

  // Writes rank-N.json and rank-N.trace.json, and returns the table for people.
  std::string write(const fs::path& folder) const;

 private:
  DType precision_;
  double limit_ = 0;
  Timeline timeline_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Collectives> world_;
};

}  // namespace trireme::report
