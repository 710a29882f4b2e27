#pragma once

// What `doctor` makes of a survey. These look at nothing else.

#include <string>
#include <vector>

#include "diagnose/doctor/check.h"
#include "diagnose/doctor/gpu_survey.h"

namespace trireme {

struct RankCount {
  int ranks = 1;
  int hosts = 1;
};

// With no GPU, one check that says why, and that never fails.
std::vector<Check> check_gpus(const GpuSurvey& survey, const RankCount& job);

// "driver 535.104.05 for CUDA 12.2, runtime 12.2, cuBLASLt 12.2.5, cuDNN 9.19.0, NCCL 2.27.3".
std::string describe_libraries(const GpuSurvey& survey);

// The known bad combinations that this GPU and these libraries are in.
std::vector<Check> known_problems(const GpuSurvey& survey, const cuda::GpuFacts& gpu, const RankCount& job);

}  // namespace trireme
