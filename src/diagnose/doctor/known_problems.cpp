// Combinations of a GPU and its libraries that start, but are slow or go wrong. Those that do not start, such as a
// driver older than the runtime, are refused by the module.

#include "device/cuda/attention_shapes.h"
#include "diagnose/doctor/gpu_checks.h"

namespace trireme {

std::vector<Check> known_problems(const GpuSurvey& survey, const cuda::GpuFacts& gpu, const RankCount& job) {
  using enum Check::State;
  const int cublas = survey.versions.cublas;
  const std::string why_no_cudnn = cuda::why_cudnn_is_off({gpu.architecture, survey.versions});
  const struct {
    bool holds;
    Check::State state;
    std::string finding;
    const char* fix;
  } table[] = {
      // vllm-project/vllm#4392, pytorch/pytorch#133548
      {(gpu.name + " ").find("H20 ") != std::string::npos && cublas > 0 && cublas < 120405, kWarning,
       "on the H20, cuBLASLt before 12.4.5 dies of a floating-point exception on some shapes",
       "put cuBLAS 12.4.5 or later first in LD_LIBRARY_PATH"},
      // NVIDIA/raft#3098
      {cublas == 130600, kWarning, "cuBLASLt 13.6.0 may fail on an fp32 matrix that spans 2^31 elements or more",
       "train in bf16, or use another release of it"},
      // Elsewhere Trireme's own kernels are the only choice, so there is nothing to mend.
      {cuda::cudnn_suits(gpu.architecture) && !why_no_cudnn.empty(), kWarning,
       "attention will use Trireme's own kernels, which lack this GPU's newest instructions: " + why_no_cudnn,
       "put cuDNN 9.10.2 or later in LD_LIBRARY_PATH"},
      {survey.nccl == 0 && (job.ranks > 1 || survey.gpus.size() > 1), job.ranks > 1 ? kFailed : kWarning,
       "a job cannot use several GPUs: " + survey.why_no_nccl, "install NCCL, and put it in LD_LIBRARY_PATH"},
      // Its release notes, under "Known Issues".
      {survey.nccl == 21801 && gpu.architecture == 90 && job.hosts > 1, kWarning,
       "between HGX H100 hosts, NCCL 2.18.1 can corrupt data in its LL128 protocol",
       "use a later NCCL, or set NCCL_PROTO=^LL128"},
  };
  std::vector<Check> problems;
  for (const auto& row : table) {
    if (row.holds) problems.push_back({"GPU libraries", row.state, row.finding, row.fix});
  }
  return problems;
}

}  // namespace trireme
