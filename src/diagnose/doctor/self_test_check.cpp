#include "diagnose/doctor/self_test_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "device/cuda/cuda_device.h"
#include "diagnose/self_test/device_variants.h"

namespace trireme {
namespace {

using enum Check::State;

constexpr const char* kName = "self-test";

Check check_of_failures(const std::vector<std::string>& failures, bool is_gpu) {
  constexpr int64_t kMostListed = 12;
  Check check{kName, kFailed};
  const int64_t listed = std::min(std::ssize(failures), kMostListed);
  for (int64_t i = 0; i < listed; ++i) check.finding += (i > 0 ? "\n" : "") + failures[i];
  if (listed < std::ssize(failures)) check.finding += fmt::format("\nand {} more", std::ssize(failures) - listed);
  check.fix = is_gpu ? "do not train here. If another GPU of this kind passes, this one is faulty; if only attention "
                       "is wrong, try TRIREME_CUDNN=off; otherwise please report it with this whole output"
                     : "do not train here. If another host of this kind passes, this one is faulty; otherwise please "
                       "report it with this whole output";
  return check;
}

void add_attention_use(const AttentionUse& use, Check& check) {
  if (!use.why_cudnn_is_off.empty()) {
    check.finding += "; all attention ran on Trireme's own kernels, since " + use.why_cudnn_is_off;
  } else if (use.by_cudnn > 0) {
    check.finding += fmt::format("; cuDNN took {}, and Trireme's own kernels took those too",
                                 count_of(use.by_cudnn, "attention op"));
  } else {
    check.state = kWarning;
    check.finding += "; but cuDNN refused every attention op, so Trireme's own kernels took them";
    check.fix = "read cuDNN's reason in the warning above, and try a later release of it";
  }
}

}  // namespace

Check check_by_self_test(Device& device) {
  const auto* gpu = dynamic_cast<const CudaDevice*>(&device);
  try {
    const SelfTestResult result = self_test(DeviceVariants(device).all);
    if (!result.failures.empty()) return check_of_failures(result.failures, gpu != nullptr);

    Check check{
        kName, kOk,
        fmt::format("{} matches the reference on {} of ops and {} of {}, in fp32 and bf16; it took {}",
                    device.info().description, count_of(result.op_cases, "case"), count_of(result.updates, "update"),
                    count_of(result.models, "tiny model"), format_seconds(result.seconds))};
    if (gpu != nullptr) add_attention_use(gpu->attention_use(), check);
    return check;
  } catch (const Error& error) {
    return {kName, kFailed, fmt::format("it could not run: {}", error.what()), error.remedy()};
  }
}

}  // namespace trireme
