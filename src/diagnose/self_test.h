#pragma once

// Holds a device to `reference`, on the op table and on some updates of tiny models.

#include <string>
#include <vector>

#include "device/device.h"

namespace trireme {

enum class SelfTestForm {
  kShort,  // the table's small cases in fp32 and bf16, and one model in bf16
  kFull,   // the large cases too, in bf16, and every model in both precisions
};

struct SelfTestResult {
  int op_cases = 0;
  int models = 0;
  int updates = 0;  // of each model
  double seconds = 0;
  std::vector<std::string> failures;  // "op Matmul is wrong in bf16, in the case linear: ..."
};

// `deterministic` is the same GPU, opened for train.deterministic, and is held to the same reference. An error from a
// device counts as a failure, but for a MemoryError, which is thrown.
SelfTestResult self_test(Device& device, SelfTestForm form, Device* deterministic = nullptr);

// Runs the short form, unless the cache folder remembers a pass under `identity`, which names the device, its
// libraries and the build. A failure is a RunError that names the op. It takes some MiB of the device and frees them.
void require_tested_device(Device& device, const std::string& identity);

}  // namespace trireme
