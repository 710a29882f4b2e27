#include "diagnose/doctor/gpu_survey.h"

#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "comm/nccl/nccl_library.h"
#include "device/cuda/cuda_library.h"

namespace trireme {
namespace {

// As people do it on purpose.
bool are_gpus_hidden() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && (std::string_view(visible).empty() || std::string_view(visible) == "-1");
}

std::vector<SurveyedGpu> survey_each(const CudaLibrary& library, const Nvml& nvml) {
  const std::vector<cuda::GpuFacts> all = library.gpus();
  std::vector<SurveyedGpu> gpus;
  for (const cuda::GpuFacts& facts : all) {
    SurveyedGpu& gpu = gpus.emplace_back(SurveyedGpu{facts, nvml.health(facts.pci_bus_id)});
    for (const GpuProcess& process : nvml.other_processes(facts.pci_bus_id))
      gpu.bytes_of_others += process.bytes.value_or(0);
    gpu.other_users = nvml.other_users(facts.pci_bus_id);
    for (const cuda::GpuFacts& other : all) {
      if (other.index != facts.index && !library.can_access_peer(facts.index, other.index))
        gpu.out_of_reach.push_back(other.index);
    }
    try {
      library.require_usable(facts);
    } catch (const Error& refusal) {
      gpu.why_unusable = refusal.what();
      gpu.remedy = refusal.remedy();
    }
  }
  return gpus;
}

}  // namespace

GpuSurvey survey_gpus() {
  const Nvml nvml;
  GpuSurvey survey{.driver_release = nvml.driver_version().value_or(""), .why_no_nvml = nvml.failure()};
  try {
    const CudaLibrary library;
    survey.gpus = survey_each(library, nvml);
    survey.versions = library.versions();
    try {
      survey.nccl = NcclLibrary(library).version();
    } catch (const Error& absence) {
      survey.why_no_nccl = absence.what();
    }
  } catch (const Error& absence) {
    survey.why_none = absence.what();
    if (nvml.has_mismatched_driver()) {
      survey.why_none = "the NVIDIA driver's libraries and its kernel module are of different releases";
      survey.remedy = "have the host rebooted, as it must be after an update of the driver";
    } else if (nvml.failure().empty() && !are_gpus_hidden()) {
      survey.remedy = absence.remedy();
    }
  }
  return survey;
}

}  // namespace trireme
