// trireme-gpu-probe: what scripts/gpu-check asks of the first GPU that no job can tell it. It prints lines of JSON as
// it goes, so that what it has found outlives a crash.
//
//   trireme-gpu-probe card [tiny] | self-test [full|short|CASE] | nccl

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "comm/nccl/nccl_library.h"
#include "comm/nccl/network.h"
#include "comm/nccl/warm_up.h"
#include "comm/single.h"
#include "device/arena.h"
#include "device/cuda/cuda_device.h"
#include "device/nvml/nvml.h"
#include "diagnose/doctor/collective_checks.h"
#include "diagnose/self_test/device_variants.h"

namespace trireme {
namespace {

using nlohmann::json;

void print(const json& facts) { std::cout << facts.dump(-1, ' ', false, json::error_handler_t::replace) << std::endl; }

int64_t bytes_in_use(const Device& device) {
  const DeviceInfo info = device.info();
  return info.memory_bytes - info.free_bytes;
}

// The median, after as many runs again in which cuBLASLt's algorithms are tried.
double seconds_of(Device& device, const Op& op, int runs) {
  const std::unique_ptr<Stopwatch> stopwatch = device.make_stopwatch();
  for (int run = 0; run < runs; ++run) device.run(op);
  device.synchronize();
  std::vector marks = {stopwatch->mark()};
  for (int run = 0; run < runs; ++run) {
    device.run(op);
    marks.push_back(stopwatch->mark());
  }
  std::vector<double> seconds(runs);
  for (int run = 0; run < runs; ++run)
    seconds[run] = stopwatch->seconds_at(marks[run + 1]) - stopwatch->seconds_at(marks[run]);
  std::ranges::sort(seconds);
  return seconds[runs / 2];
}

// On random values, since a GPU multiplies zeros faster.
void measure_ceilings(Device& device, int64_t side, int runs) {
  constexpr int64_t kSquares = 8;  // far more than the cache holds
  Arena arena(device, 2 * kSquares * side * side * size_of(DType::kBF16));
  const Tensor from = arena.take(Use::kWorkspace, DType::kBF16, kSquares * side, side);
  const Tensor to = arena.take(Use::kWorkspace, DType::kBF16, kSquares * side, side);
  const RandomStream random(17, "ceilings");
  std::vector<BFloat16> values(side * side / 16);
  for (size_t i = 0; i < values.size(); ++i) values[i] = BFloat16::from(random.normal(i));
  for (int64_t row = 0; row < from.rows; row += side / 16) device.upload(from.row_range(row, side / 16), values.data());

  const double copy = seconds_of(device, op::Copy{to.flat(), from.flat()}, runs);
  print({{"copy_bytes_per_second", 2 * static_cast<double>(from.bytes()) / copy}});
  const op::Matmul matmul{
      .out = to.first_rows(side), .a = from.first_rows(side), .b = from.row_range(side, side), .transpose_b = true};
  print({{"bf16_flops", 2 * static_cast<double>(side * side * side) / seconds_of(device, matmul, runs)}});
}

bool describe_card(CudaDevice& gpu, bool tiny) {
  const DeviceInfo info = gpu.info();
  print({{"name", gpu.facts().name},
         {"architecture", gpu.facts().architecture},
         {"memory_bytes", info.memory_bytes},
         {"bytes_in_use_at_start", bytes_in_use(gpu)},
         {"gpus", CudaLibrary().gpus().size()},
         {"driver", Nvml().driver_version().value_or("unknown")},
         {"libraries", info.libraries},
         {"suits_cudnn", cuda_attention_backend(gpu.facts().architecture) == AttentionBackend::kCudnn},
         {"why_cudnn_is_off", gpu.attention_use().why_cudnn_is_off}});
  measure_ceilings(gpu, tiny ? 32 : 8192, tiny ? 3 : 30);
  try {
    print({{"cudnn_device", json::parse(gpu.describe_as_cudnn())}});
  } catch (const Error& absence) {
    print({{"why_no_cudnn_device", absence.what()}});
  }
  return true;
}

bool run_self_test(CudaDevice& gpu, std::string_view which) {
  const auto report = [&](const json& running, const SelfTestResult& result) {
    print({{"running", running},
           {"failures", result.failures},
           {"op_cases", result.op_cases},
           {"models", result.models},
           {"worst_share_of_tolerance", result.worst_shares},
           {"attention_by_cudnn", gpu.attention_use().by_cudnn},
           {"attention_by_own_kernels", gpu.attention_use().by_own_kernels}});
  };
  const SelfTestOptions options{which == "short" ? SelfTestForm::kShort : SelfTestForm::kFull,
                                std::string(which == "short" || which == "full" ? "" : which), report};
  const SelfTestResult result = self_test(DeviceVariants(gpu).all, options);
  report(nullptr, result);
  return result.failures.empty() && result.op_cases > 0;
}

bool check_nccl(CudaDevice& gpu) {
  const NcclLibrary library{CudaLibrary()};
  print({{"library", library.name()}});
  const int64_t before = bytes_in_use(gpu);
  CallRecord record;
  const auto stream = [&] { return static_cast<nccl::Stream>(reinterpret_cast<uintptr_t>(gpu.native_stream())); };
  nccl::Network network(library.api(), record, {gpu.facts().index, stream, [](const std::exception& failure) {
                                                  print({{"error", failure.what()}});
                                                }});
  SingleRank alone;
  const std::unique_ptr<Collectives> world = network.connect(alone);
  nccl::warm_up(Mesh(*world, {}), gpu);
  print({{"communicator_bytes", bytes_in_use(gpu) - before}});
  const Check check = check_collectives(*world, &gpu);
  print({{"finding", check.finding}});
  return check.state == Check::State::kOk;
}

bool probe(std::string_view what, std::string_view which) {
  if (what != "card" && what != "self-test" && what != "nccl")
    throw InputError("", "usage: trireme-gpu-probe card [tiny] | self-test [full|short|CASE] | nccl",
                     "run scripts/gpu-check instead");
  nccl::set_default_variables();
  const std::unique_ptr<CudaDevice> gpu = make_cuda_device(CudaLibrary(), {});
  if (what == "card") return describe_card(*gpu, which == "tiny");
  return what == "nccl" ? check_nccl(*gpu) : run_self_test(*gpu, which);
}

}  // namespace
}  // namespace trireme

int main(int argc, char** argv) {
  try {
    return trireme::probe(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "full") ? 0 : 1;
  } catch (const std::exception& error) {
    trireme::print({{"error", error.what()}});
    return 2;
  }
}
