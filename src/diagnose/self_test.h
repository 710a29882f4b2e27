#pragma once

// Holds a device to `reference`, on the op table and on some updates of tiny models.

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "device/device.h"
#include "step/settings.h"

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
  std::vector<std::string> failures;           // "op Matmul is wrong in bf16 (case linear, ...)"
  std::map<std::string, double> worst_shares;  // of the first device; see OpTrial
};

struct SelfTestOptions {
  SelfTestForm form = SelfTestForm::kFull;
  std::string only;  // if given, only the op cases whose names start with it
  // Called before each trial, for a caller that must be left with something if the test hangs.
  std::function<void(const std::string& trial, const SelfTestResult& so_far)> on_trial;
};

// One way of opening a device. Several are held to the same reference, which takes most of the time.
struct TestedDevice {
  Device& device;
  std::string prefix;  // of its failures: "with train.deterministic, "
};

// An error from a device counts as a failure, but for a MemoryError, which is thrown.
SelfTestResult self_test(std::span<const TestedDevice> devices, const SelfTestOptions& options = {});

// Runs those of the small cases and tiny models that matter to a job with these settings, in its dtypes, unless the
// cache folder remembers that they passed under `identity`, which names the device, its libraries and the build. A
// failure is a RunError that names the op. It takes some MiB of the device and frees them.
void require_tested_device(Device& device, const std::string& identity, const StepSettings& job);

}  // namespace trireme
