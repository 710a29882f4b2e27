#include "train/rank_device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/affinity.h"
#include "base/log.h"
#include "comm/gpu_choice.h"
#include "comm/nccl/nccl_library.h"
#include "comm/nccl/network.h"
#include "comm/nccl/warm_up.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"

namespace trireme {

RankDevice::RankDevice(const Job& job, const Ranks& ranks) : ranks_(ranks) {
  UsableGpus usable;
  ranks.together([&] { usable = find_usable_gpus(job); });
  if (!agree_on_gpus(usable)) {
    ranks.together([&] { device_ = make_cpu_device(); });
    return;
  }
  take_gpu(job, usable);
  if (ranks.size() > 1) start_nccl(*usable.library);
}

RankDevice::~RankDevice() { ranks_.watchdog().before_exit({}); }

// Under `auto`, GPUs on only some hosts are more likely a broken host than a wish to leave all of them idle.
bool RankDevice::agree_on_gpus(const UsableGpus& usable) {
  const std::vector<std::string> answers = ranks_.world().exchange(usable.gpus.empty() ? "-" + usable.why_none : "");
  const auto without = std::ranges::find_if(answers, [](const std::string& answer) { return !answer.empty(); });
  const auto with = std::ranges::find(answers, "");
  if (with == answers.end()) why_no_gpu_ = without->substr(1);
  if (with == answers.end() || without == answers.end()) return without == answers.end();

  const auto rank = static_cast<int>(without - answers.begin());
  const std::string why = without->size() > 1 ? without->substr(1) : "its job has train.device=cpu";
  throw SharedError(InputError("",
                               fmt::format("rank {} on {} has no GPU, although rank {} has: {}", rank,
                                           ranks_.host_of(rank), with - answers.begin(), why),
                               "check that host with `trireme doctor`, or set train.device=cpu on all"),
                    rank);
}

void RankDevice::take_gpu(const Job& job, const UsableGpus& usable) {
  std::string own;
  for (const cuda::GpuFacts& gpu : usable.gpus) own += gpu.uuid + " ";
  std::vector<VisibleGpus> visible;
  for (const std::string& text : ranks_.world().exchange(own)) {
    visible.push_back({ranks_.host_of(static_cast<int>(visible.size()))});
    std::istringstream words(text);
    for (std::string uuid; words >> uuid;) visible.back().uuids.push_back(uuid);
  }
  ranks_.together([&] { gpu_ = usable.gpus[assign_gpus(visible)[ranks_.rank()]]; });

  // Before the device is made, so that its threads and pinned memory are born on that node.
  ranks_.move_near(processors_near(gpu_->pci_bus_id));
  log::write_to_file_only(log::Level::kInfo,
                          fmt::format("rank {} has GPU {} ({}, {}) and processors {}", ranks_.rank(), gpu_->index,
                                      gpu_->pci_bus_id, gpu_->uuid, fmt::join(allowed_processors(), ",")));
  ranks_.together([&] {
    device_ = make_cuda_device(*usable.library, {gpu_->index, job.train.deterministic.value_or(false)});
  });
}

void RankDevice::start_nccl(const CudaLibrary& cuda) {
  Watchdog& watchdog = ranks_.watchdog();
  CallRecord& record = watchdog.vitals().calls();
  const nccl::Network::Setup setup{
      gpu_->index, [this] { return static_cast<nccl::Stream>(reinterpret_cast<uintptr_t>(cuda_stream_of(*device_))); },
      [&watchdog, rank = ranks_.rank()](const std::exception& failure) {
        watchdog.report_fault(ending_of(failure, rank));
      }};
  ranks_.together([&] {
    const NcclLibrary library(cuda);
    nccl_name_ = library.name();
    network_ = std::make_unique<nccl::Network>(library.api(), record, setup);
  });
  ranks_.agree({{"the library for GPUs", nccl_name_}});

  ranks_.now(Activity::kConnecting);
  over_nccl_ = with_record(network_->connect(ranks_.world()), record, 1);
  watchdog.before_exit([this] { network_->abort(); });
  ranks_.now(Activity::kReading);
}

// The network keeps its communicators, so the step's own mesh gets these again.
void RankDevice::connect(const MeshShape& shape) const {
  if (!over_nccl_) return;
  ranks_.now(Activity::kConnecting);
  nccl::warm_up(Mesh(*over_nccl_, shape), *device_);
  ranks_.now(Activity::kReading);
}

std::optional<Ending> RankDevice::reserve(int64_t bytes) {
  std::optional<Ending> failure = ranks_.first_failure([&] { reserved_.emplace(*device_, bytes); });
  if (failure) reserved_.reset();
  return failure;
}

std::string RankDevice::ranks_description() const {
  return ranks_.description(over_nccl_ ? nccl_name_ : ranks_.library());
}

}  // namespace trireme
