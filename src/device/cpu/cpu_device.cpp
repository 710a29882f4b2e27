#include "device/cpu/cpu_device.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <mutex>
#include <vector>

#include "base/threads.h"
#include "base/wording.h"
#include "device/cpu/kernels.h"
#include "device/cpu/team_matmul.h"
#include "device/cpu/tiled_ops.h"
#include "device/host_device.h"

namespace trireme {
namespace {

constexpr int64_t kWorkspacePerThread = int64_t{4} << 20;

class CpuDevice final : public HostDevice {
 public:
  CpuDevice() : per_thread_(threads_), workspace_address_(HostDevice::allocate(workspace_bytes())) {}
  ~CpuDevice() override { HostDevice::release(workspace_address_, workspace_bytes()); }

  DeviceInfo info() const override {
    const char* units = cpu::bf16_matrix_units();
    return {.description = fmt::format("cpu ({}, {} vectors, {})", count_of(threads_, "thread"),
                                       cpu::vector_instructions(), units != nullptr ? units : "no bf16 units"),
            .threads = threads_,
            .fast_bf16 = units != nullptr,
            .workspace_bytes = workspace_bytes()};
  }

 private:
  int64_t workspace_bytes() const { return threads_ * kWorkspacePerThread; }
  cpu::Workspace workspace() const { return {workspace_address_, workspace_bytes()}; }

  void launch(const Op& op) override {
    expect(thread_count() == threads_, "the thread count is that of when the device was made");
    std::visit([this](const auto& typed) { compute(typed); }, op);
  }

  void compute(const op::Matmul& op) { cpu::run(op, team_, per_thread_, workspace()); }
  void compute(const auto& op) {
    if constexpr (requires { cpu::run(op); }) {
      cpu::run(op);
    } else if constexpr (requires { cpu::run(op, workspace()); }) {
      cpu::run(op, workspace());
    } else {
      cpu::run(op, per_thread_, workspace());
    }
  }

  int threads_ = thread_count();
  cpu::Multiplier team_;
  std::vector<cpu::Multiplier> per_thread_;
  uintptr_t workspace_address_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device() {
  // So that one variable holds all kernels to AVX2. Highway numbers its targets from the best down.
  static std::once_flag once;
  std::call_once(once, [] {
    if (HWY_ARCH_X86 && !cpu::may_use_avx512()) hwy::DisableTargets(HWY_AVX2 - 1);
  });
  return std::make_unique<CpuDevice>();
}

}  // namespace trireme
