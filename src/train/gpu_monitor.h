#pragma once

#include <span>

#include "base/json_writer.h"
#include "plan/model_flops.h"
#include "step/step.h"

namespace trireme {

// What an update's record gains on GPUs: the memory in use on this rank's, who computed its attention, and the MFU of
// all.
class GpuMonitor {
 public:
  GpuMonitor(const Device& device, const StepSettings& settings)
      : device_(device), settings_(settings), flops_(settings.architecture) {}

  // Adds nothing on a CPU.
  void add_fields(const UpdateResult& result, std::span<const Sample> batch, double seconds, JsonValue& record) const;

 private:
  const Device& device_;
  const StepSettings& settings_;
  ModelFlops flops_;
};

}  // namespace trireme
