#include "diagnose/self_test.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/wording.h"
#include "diagnose/self_test/features.h"
#include "diagnose/self_test/model_trial.h"
#include "diagnose/self_test/op_trial.h"
#include "store/cache_folder.h"

namespace trireme {
namespace {

// After some faults, a GPU fails at everything.
bool still_works(Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

struct Trials {
  struct OfOp {
    const OpCase& op_case;
    std::vector<DType> dtypes;
  };
  struct OfModel {
    TinyModel model;
    std::vector<DType> dtypes;
  };

  std::vector<OfOp> ops;
  std::vector<OfModel> models;
  int updates = 3;
};

Trials trials_of(const SelfTestOptions& options) {
  const std::vector both = {DType::kF32, DType::kBF16};
  const std::vector narrow = {DType::kBF16};
  const bool is_full = options.form == SelfTestForm::kFull;
  Trials trials{.updates = is_full ? 10 : 3};
  for (const OpCase& op_case : op_table()) {
    if (!op_case.name.starts_with(options.only)) continue;
    if (op_case.kind <= OpCase::kGradients) trials.ops.push_back({op_case, both});
    if (op_case.kind == OpCase::kLarge && is_full) trials.ops.push_back({op_case, narrow});
  }
  if (!options.only.empty()) return trials;
  for (const TinyModel& model : is_full ? tiny_models() : tiny_models().first(1))
    trials.models.push_back({model, is_full ? both : narrow});
  return trials;
}

// The others are not even run, since one that faults would leave the GPU unusable.
Trials trials_for(const StepSettings& job) {
  const Features features = features_of(job);
  const StateDTypes& state = job.dtypes;
  std::vector dtypes = {state.compute};
  const bool has_narrow_state =
      state.master == DType::kBF16 || state.gradient == DType::kBF16 || state.optimizer == DType::kBF16;
  if (state.compute == DType::kF32 && has_narrow_state) dtypes.push_back(DType::kBF16);

  Trials trials;
  for (const OpCase& op_case : op_table()) {
    if (op_case.kind <= OpCase::kGradients && std::ranges::includes(features, features_of(op_case)))
      trials.ops.push_back({op_case, dtypes});
  }
  std::vector<TinyModel> models = {tiny_qwen2(round_up(std::max<int64_t>(1, largest_head(job)), 2))};
  models.insert(models.end(), tiny_models().begin() + 1, tiny_models().end());
  for (TinyModel& model : models) {
    model.settings.dtypes = state;
    if (trials.models.empty() && std::ranges::includes(features, features_of(model.settings)))
      trials.models.push_back({std::move(model), {state.compute}});
  }
  return trials;
}

std::string describe(const Trials& trials) {
  std::string text;
  const auto add = [&](const std::string& name, const std::vector<DType>& dtypes) {
    for (const DType dtype : dtypes) text += fmt::format("{} in {}\n", name, name_of(dtype));
  };
  for (const auto& [op_case, dtypes] : trials.ops) add(op_case.name, dtypes);
  for (const auto& [model, dtypes] : trials.models) add(model.name, dtypes);
  return text;
}

class Tester {
 public:
  using OnTrial = decltype(SelfTestOptions::on_trial);

  Tester(std::span<const TestedDevice> devices, OnTrial on_trial) : devices_(devices), on_trial_(std::move(on_trial)) {}

  SelfTestResult run(const Trials& trials) && {
    const auto start = std::chrono::steady_clock::now();
    run_until_a_device_is_lost(trials);
    result_.seconds = seconds_since(start);
    return std::move(result_);
  }

 private:
  void run_until_a_device_is_lost(const Trials& trials) {
    for (const auto& [op_case, dtypes] : trials.ops) {
      ++result_.op_cases;
      for (const DType dtype : dtypes) {
        const OpTrial trial(op_case, dtype);
        const auto fault_of = [&](Device& device) {
          return trial.fault_of(device, &device == &devices_.front().device ? &result_.worst_shares : nullptr);
        };
        if (!run_on_each(trial.name(), fault_of)) return;
      }
    }

    result_.updates = trials.updates;
    for (const auto& [model, dtypes] : trials.models) {
      ++result_.models;
      for (const DType dtype : dtypes) {
        const ModelTrial trial(model, dtype, trials.updates);
        if (!run_on_each(trial.name(), [&](Device& device) { return trial.fault_of(device); })) return;
      }
    }
  }

  // False once a device no longer works.
  bool run_on_each(const std::string& name, const std::function<std::string(Device&)>& fault_of) {
    for (const auto& [device, prefix] : devices_) {
      if (on_trial_) on_trial_(prefix + name, result_);
      try {
        if (const std::string fault = fault_of(device); !fault.empty()) result_.failures.push_back(prefix + fault);
      } catch (const MemoryError&) {
        throw;
      } catch (const Error& error) {
        result_.failures.push_back(fmt::format("{}{} failed: {}", prefix, name, error.what()));
        if (!still_works(device)) return false;
      }
    }
    return true;
  }

  std::span<const TestedDevice> devices_;
  OnTrial on_trial_;
  SelfTestResult result_;
};

// Empty if the cache has no place.
fs::path mark_of_pass(const std::string& identity) {
  try {
    return cache_folder() / "self-test" / fmt::format("{:016x}.txt", hash_of(std::as_bytes(std::span(identity))));
  } catch (const Error&) {
    return {};
  }
}

void leave_mark(const fs::path& mark, const std::string& text) {
  try {
    make_folder(mark.parent_path());
    write_file_atomically(mark, text);
  } catch (const Error& error) {
    log::info("the self-test will run again next time: {}", error.what());
  }
}

}  // namespace

SelfTestResult self_test(std::span<const TestedDevice> devices, const SelfTestOptions& options) {
  return Tester(devices, options.on_trial).run(trials_of(options));
}

void require_tested_device(Device& device, const std::string& identity, const StepSettings& job) {
  const Trials trials = trials_for(job);
  const std::string what_passes = identity + "\n" + describe(trials);
  const fs::path mark = mark_of_pass(what_passes);
  if (std::error_code ignored; !mark.empty() && fs::exists(mark, ignored)) return;
  if (environment_variable("TRIREME_SELF_TEST") == "skip") {
    log::warning("TRIREME_SELF_TEST is skip, so nothing has checked that this device computes correctly");
    return;
  }

  log::info("this device is new with these libraries and ops, so it takes a short self-test first");
  const SelfTestResult result = Tester(std::array{TestedDevice{device}}, {}).run(trials);
  if (!result.failures.empty()) {
    const int64_t others = std::ssize(result.failures) - 1;
    throw RunError("",
                   fmt::format("the device failed its self-test: {}{}", result.failures.front(),
                               others > 0 ? "; and " + count_of(others, "more failure") : ""),
                   "do not train on it: run `trireme doctor --self-test` here and on another host, to tell a faulty "
                   "GPU from faulty libraries or a bug in Trireme");
  }
  log::info("the self-test passed in {}", format_seconds(result.seconds));
  if (!mark.empty()) leave_mark(mark, what_passes);
}

}  // namespace trireme
