#include "diagnose/doctor/gpu_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/wording.h"

namespace trireme {
namespace {

using enum Check::State;

std::string name_of(const SurveyedGpu& gpu) {
  return fmt::format("GPU {} ({})", gpu.facts.index, gpu.facts.pci_bus_id);
}

Check list_gpus(const GpuSurvey& survey) {
  std::map<std::string, int> kinds;
  for (const SurveyedGpu& gpu : survey.gpus) {
    ++kinds[fmt::format("{} (sm_{}, {})", gpu.facts.name, gpu.facts.architecture,
                        format_bytes(gpu.facts.memory_bytes))];
  }
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [kind, count] : kinds) parts.push_back(fmt::format("{} x {}", count, kind));
  if (parts.size() == 1) return {"GPU", kOk, parts.front()};
  return {"GPU", kWarning, list_of(parts), "all ranks wait for the slowest: choose one kind with CUDA_VISIBLE_DEVICES"};
}

void add_health_problems(const SurveyedGpu& gpu, std::vector<Check>& checks) {
  const auto add = [&](Check::State state, const std::string& finding, const char* fix) {
    checks.push_back({"GPU health", state, name_of(gpu) + finding, fix});
  };
  const GpuHealth& health = gpu.health;
  constexpr const char* kReset = "have it reset (`nvidia-smi --gpu-reset`) or its host rebooted, or leave it out";
  if (health.remap_has_failed.value_or(false)) {
    add(kFailed, " has bad memory that it could not replace", "leave it out, and have it repaired");
  } else if (health.uncorrected_errors.value_or(0) > 0) {
    add(kFailed,
        fmt::format(" has had {} since the driver was loaded",
                    count_of(health.uncorrected_errors.value_or(0), "uncorrectable ECC error")),
        kReset);
  } else if (health.remap_is_pending.value_or(false)) {
    add(kWarning, " has bad memory that it will replace at its next reset", kReset);
  }
  if (health.is_slowed.value_or(false))
    add(kWarning, " is slowed by heat or its power supply", "have its cooling and power checked, or leave it out");
  // A process that has only opened the GPU, as this job's other ranks have, holds less than this.
  if (gpu.bytes_of_others > std::max(gpu.facts.memory_bytes / 20, int64_t{2} << 30))
    add(kWarning, " is in use: " + gpu.other_users, "end what is left of an earlier job, or choose another GPU");
}

// Claims only what NVML told of every GPU.
std::string describe_good_health(const GpuSurvey& survey) {
  if (!survey.why_no_nvml.empty()) return "not known, without NVML: " + survey.why_no_nvml;
  int64_t corrected = 0;
  for (const SurveyedGpu& gpu : survey.gpus) {
    if (!gpu.health.has_ecc.value_or(true)) return "ECC is off, so errors in memory go unseen";
    if (!gpu.health.uncorrected_errors) return "this driver or GPU does not count ECC errors";
    corrected += gpu.health.corrected_errors.value_or(0);
  }
  return fmt::format("no uncorrectable ECC errors{} since the driver was loaded",
                     corrected > 0 ? fmt::format(", and {} corrected,", format_count(corrected)) : "");
}

Check check_peers(const GpuSurvey& survey) {
  std::vector<std::string> pairs;
  for (const SurveyedGpu& gpu : survey.gpus) {
    for (const int other : gpu.out_of_reach) pairs.push_back(fmt::format("{} to {}", gpu.facts.index, other));
  }
  if (pairs.empty()) return {"GPU peers", kOk, "each GPU can access the memory of every other"};
  return {"GPU peers", kWarning, "no peer access from GPU " + list_of(pairs, "and", 6),
          "their traffic goes through the host's memory, so prefer data to tensor parallelism; `nvidia-smi topo -m` "
          "shows how they are joined"};
}

}  // namespace

std::string describe_libraries(const GpuSurvey& survey) {
  const cuda::Versions& versions = survey.versions;
  const auto library = [](const std::string& name, int version) {
    return version == 0 ? "no " + name : name + " " + cuda::library_version_text(version);
  };
  return fmt::format("driver {}{}for CUDA {}, runtime {}, {}, {}, {}", survey.driver_release,
                     survey.driver_release.empty() ? "" : " ", cuda::cuda_version_text(versions.driver),
                     cuda::cuda_version_text(versions.runtime), library("cuBLASLt", versions.cublas),
                     library("cuDNN", versions.cudnn), library("NCCL", survey.nccl));
}

std::vector<Check> check_gpus(const GpuSurvey& survey, const RankCount& job) {
  if (survey.gpus.empty())
    return {{"GPU", survey.remedy.empty() ? kOk : kWarning, "none: " + survey.why_none, survey.remedy}};

  std::vector<Check> checks = {list_gpus(survey), {"GPU libraries", kOk, describe_libraries(survey)}};
  const auto add_once = [&](const Check& check) {
    if (std::ranges::count(checks, check.finding, &Check::finding) == 0) checks.push_back(check);
  };
  for (const SurveyedGpu& gpu : survey.gpus) {
    if (!gpu.why_unusable.empty()) add_once({"GPU", kWarning, gpu.why_unusable, gpu.remedy});
    std::ranges::for_each(known_problems(survey, gpu.facts, job), add_once);
  }
  const size_t before_health = checks.size();
  for (const SurveyedGpu& gpu : survey.gpus) add_health_problems(gpu, checks);
  if (checks.size() == before_health) checks.push_back({"GPU health", kOk, describe_good_health(survey)});
  if (survey.gpus.size() > 1) checks.push_back(check_peers(survey));
  return checks;
}

}  // namespace trireme
