#include "report/profile/profiler.h"

#include <fmt/format.h>

#include <algorithm>

#include "device/cpu/peak.h"
#include "report/profile/timed_seams.h"

namespace trireme::report {
namespace {

// Ranks that share a host measure at once, as they will work.
double limit_of(const DeviceInfo& device, Collectives& world, DType precision) {
  if (device.is_gpu()) return precision == DType::kBF16 ? device.peak_bf16_flops : device.peak_fp32_flops;
  world.exchange("");
  return cpu::measure_arithmetic_limit(precision);
}

}  // namespace

Profiler::Profiler(Device& device, Collectives& world, DType precision)
    : precision_(precision),
      limit_(limit_of(device.info(), world, precision)),
      timeline_(device.make_stopwatch()),
      device_(make_timed_device(device, timeline_)),
      world_(make_timed_collectives(world, device, *device_, timeline_)) {}

Profiler::~Profiler() = default;

std::string Profiler::write(const fs::path& folder) const {
  // Other work on the cores can only lower a measurement, and may have lasted through all of the first.
  const double limit = device_->info().is_gpu() ? limit_ : std::max(limit_, cpu::measure_arithmetic_limit(precision_));
  make_folder(folder);
  write_file_atomically(folder / fmt::format("rank-{}.json", world_->rank()), profile_as_json(timeline_, limit));
  write_file_atomically(folder / fmt::format("rank-{}.trace.json", world_->rank()),
                        trace_of(timeline_, world_->rank()));
  return profile_as_text(timeline_, limit);
}

}  // namespace trireme::report
