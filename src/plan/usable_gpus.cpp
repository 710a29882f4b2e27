#include "plan/usable_gpus.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace trireme {

// A GPU that is not usable, such as an old one for the display, is ignored unless all are.
UsableGpus find_usable_gpus(const Job& job) {
  UsableGpus found;
  if (job.train.device == DeviceKind::kCpu) return found;
  std::optional<InputError> obstacle;
  const auto overcomes = [&](const auto& step) {
    try {
      step();
      return true;
    } catch (const InputError& error) {
      if (!obstacle) obstacle = error;
      return false;
    }
  };
  std::vector<cuda::GpuFacts> all;
  overcomes([&] { all = found.library.emplace().gpus(); });
  for (const cuda::GpuFacts& gpu : all) {
    if (overcomes([&] { found.library->require_usable(gpu); })) found.gpus.push_back(gpu);
  }
  if (!found.gpus.empty()) return found;

  if (job.train.device == DeviceKind::kCuda)
    throw InputError(job.place_of("train.device"), std::string("cuda is not usable: ") + obstacle->what(),
                     obstacle->remedy() + "; or run on the CPU with train.device=cpu");
  found.why_none = obstacle->what();
  return found;
}

bool is_meant_for_gpus(const Job& job) {
  if (job.train.device) return job.train.device == DeviceKind::kCuda;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool are_hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  return !are_hidden && ::access("/dev/nvidiactl", F_OK) == 0;
}

}  // namespace trireme
