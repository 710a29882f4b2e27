#include "report/profile/profiler.h"

#include <fmt/format.h>

#include <algorithm>

#include "device/cpu/peak.h"
#include "report/profile/timed_seams.h"

namespace trireme::report {

Profiler::Profiler(Device& device, Collectives& world, DType precision)
    : precision_(precision),
      timeline_(device.make_stopwatch()),
      device_(make_timed_device(device, timeline_)),
      world_(make_timed_collectives(world, device, *device_, timeline_)) {
  measure_limit();
}

Profiler::~Profiler() = default;

void Profiler::measure_limit() {
  if (const DeviceInfo& device = device_->info(); device.is_gpu()) {
    limit_ = precision_ == DType::kBF16 ? device.peak_bf16_flops : device.peak_fp32_flops;
    return;
  }
  world_->exchange("");  // ranks that share a host measure at once, as they work
  limit_ = std::max(limit_, cpu::measure_arithmetic_limit(precision_));
}

std::string Profiler::write(const fs::path& folder) const {
  make_folder(folder);
  write_file_atomically(folder / fmt::format("rank-{}.json", world_->rank()), profile_as_json(timeline_, limit_));
  write_file_atomically(folder / fmt::format("rank-{}.trace.json", world_->rank()),
                        trace_of(timeline_, world_->rank()));
  return profile_as_text(timeline_, limit_);
}

}  // namespace trireme::report
