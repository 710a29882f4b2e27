#include "diagnose/self_test.h"

#include <fmt/format.h>

#include <array>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/wording.h"
#include "diagnose/self_test/model_trial.h"
#include "diagnose/self_test/op_trial.h"
#include "store/cache_folder.h"

namespace trireme {
namespace {

constexpr std::array kDTypes = {DType::kF32, DType::kBF16};

// After some faults, a GPU fails at everything.
bool still_works(Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

struct Tester {
  Device& usual;
  Device* deterministic;
  std::vector<std::string>& failures;

  // False once a device no longer works.
  template <class Trial>
  bool run(const Trial& trial) const {
    return run_on(trial, usual, "") &&
           (deterministic == nullptr || run_on(trial, *deterministic, "with train.deterministic, "));
  }

  template <class Trial>
  bool run_on(const Trial& trial, Device& device, const std::string& prefix) const {
    try {
      if (const std::string fault = trial.fault_of(device); !fault.empty()) failures.push_back(prefix + fault);
      return true;
    } catch (const MemoryError&) {
      throw;
    } catch (const Error& error) {
      failures.push_back(fmt::format("{}{} failed: {}", prefix, trial.name(), error.what()));
      return still_works(device);
    }
  }
};

void run_trials(const Tester& tester, SelfTestForm form, SelfTestResult& result) {
  const bool is_full = form == SelfTestForm::kFull;
  for (const OpCase& op_case : op_table()) {
    if (op_case.kind > (is_full ? OpCase::kLarge : OpCase::kGradients)) continue;
    ++result.op_cases;
    for (const DType dtype : kDTypes) {
      if ((op_case.kind != OpCase::kLarge || dtype == DType::kBF16) && !tester.run(OpTrial(op_case, dtype))) return;
    }
  }
  if (!result.failures.empty()) return;  // the models would only repeat them, and less clearly

  result.updates = is_full ? 10 : 3;
  for (const TinyModel& model : is_full ? tiny_models() : tiny_models().first(1)) {
    ++result.models;
    for (const DType dtype : kDTypes) {
      if ((is_full || dtype == DType::kBF16) && !tester.run(ModelTrial(model, dtype, result.updates))) return;
    }
  }
}

// Empty if the cache has no place.
fs::path mark_of_pass(const std::string& identity) {
  try {
    return cache_folder() / "self-test" / fmt::format("{:016x}.txt", hash_of(std::as_bytes(std::span(identity))));
  } catch (const Error&) {
    return {};
  }
}

void leave_mark(const fs::path& mark, const std::string& identity) {
  try {
    make_folder(mark.parent_path());
    write_file_atomically(mark, identity + "\n");
  } catch (const Error& error) {
    log::info("the self-test will run again next time: {}", error.what());
  }
}

}  // namespace

SelfTestResult self_test(Device& device, SelfTestForm form, Device* deterministic) {
  const auto start = std::chrono::steady_clock::now();
  SelfTestResult result;
  run_trials({device, deterministic, result.failures}, form, result);
  result.seconds = seconds_since(start);
  return result;
}

void require_tested_device(Device& device, const std::string& identity) {
  const fs::path mark = mark_of_pass(identity);
  if (std::error_code ignored; !mark.empty() && fs::exists(mark, ignored)) return;
  if (environment_variable("TRIREME_SELF_TEST") == "skip") {
    log::warning("TRIREME_SELF_TEST is skip, so nothing has checked that this device computes correctly");
    return;
  }

  log::info("this device is new with these libraries, so it takes a short self-test first");
  const SelfTestResult result = self_test(device, SelfTestForm::kShort);
  if (!result.failures.empty()) {
    const int64_t others = std::ssize(result.failures) - 1;
    throw RunError("",
                   fmt::format("the device failed its self-test: {}{}", result.failures.front(),
                               others > 0 ? "; and " + count_of(others, "more failure") : ""),
                   "do not train on it: run `trireme doctor --self-test` here and on another host, to tell a faulty "
                   "GPU from faulty libraries or a bug in Trireme");
  }
  log::info("the self-test passed in {}", format_seconds(result.seconds));
  if (!mark.empty()) leave_mark(mark, identity);
}

}  // namespace trireme
