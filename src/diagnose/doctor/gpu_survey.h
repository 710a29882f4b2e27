#pragma once

#include <string>
#include <vector>

#include "device/cuda/facts.h"
#include "device/nvml/nvml.h"

namespace trireme {

struct SurveyedGpu {
  cuda::GpuFacts facts;
  GpuHealth health;
  int64_t bytes_of_others = 0;  // processes
  std::string other_users;
  std::vector<int> out_of_reach;  // the other GPUs whose memory it cannot access
  std::string why_unusable;       // empty if Trireme can train on it
  std::string remedy;
};

// What this process can learn of its GPUs without putting work on any.
struct GpuSurvey {
  std::vector<SurveyedGpu> gpus;
  std::string why_none;
  std::string remedy;  // empty if having none is no fault: there is no driver, or the GPUs were hidden

  cuda::Versions versions;
  int nccl = 0;  // 22703 is 2.27.3
  std::string why_no_nccl;
  std::string driver_release;  // "535.104.05"; empty without NVML
  std::string why_no_nvml;
};

// It does not throw.
GpuSurvey survey_gpus();

}  // namespace trireme
