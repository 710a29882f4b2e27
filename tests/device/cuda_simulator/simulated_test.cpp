// The real CudaDevice and the real module's host code, on the simulated GPU.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "device/cuda/cuda_device.h"
#include "device/cuda/upload_ring.h"
#include "device/cuda_simulator/simulator.h"
#include "device/reference/reference_device.h"
#include "device/table/op_outcome.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

using Values = std::vector<double>;
constexpr DType kF32 = DType::kF32;
constexpr DType kBF16 = DType::kBF16;

class SimulatedGpu : public ::testing::Test {
 protected:
  static std::unique_ptr<CudaDevice> open(const CudaOptions& options = {}) {
    return make_cuda_device(CudaLibrary(), options);
  }

  static ::testing::AssertionResult refuses_with(const char* variable, const std::string& value,
                                                 std::initializer_list<std::string_view> parts) {
    const ScopedVariable changed(variable, value);
    return refuses([] { open(); }, parts);
  }

  static std::string difference(const OpCase& op_case, Device& device, DType dtype) {
    ReferenceDevice reference;
    return first_difference(outcome_of(op_case, device, dtype), outcome_of(op_case, reference, dtype),
                            dtype == kF32 ? 2e-5 : 3e-2);
  }

 private:
  ScopedVariable module_{"TRIREME_CUDA_MODULE", SIMULATED_MODULE};
  ScopedVariable visible_{"CUDA_VISIBLE_DEVICES", std::nullopt};
};

// Both passes over three samples, with four query heads and two KV heads in one fused buffer.
const OpCase kFusedAttention{
    "fused", OpCase::kValues, [](OpBench& b) {
      const Tensor qkv = b.input(40, 128);
      const Tensor d_qkv = b.output(40, 128);
      const op::Attention forward{.out = b.output(40, 64),
                                  .log_sum_exp = b.output(kF32, 40, 4),
                                  .q = qkv.col_range(0, 64),
                                  .k = qkv.col_range(64, 32),
                                  .v = qkv.col_range(96, 32),
                                  .sample_starts = b.indices({0, 1, 23, 40}),
                                  .head_size = 16,
                                  .window = 9};
      b.forward = {forward,
                   op::AttentionBackward{d_qkv.col_range(0, 64), d_qkv.col_range(64, 32), d_qkv.col_range(96, 32),
                                         b.scratch(40, 68), b.input(40, 64), forward}};
    }};

const OpCase kBiasedMatmul{
    "biased", OpCase::kValues, [](OpBench& b) {
      b.forward = {op::Matmul{b.input(5, 8), b.input(5, 3), b.input(3, 8), false, false, true, b.input(1, 8)}};
    }};

TEST_F(SimulatedGpu, MatchesReferenceOnTheOpTable) {
  const auto device = open();
  for (const OpCase& op_case : op_table()) {
    if (op_case.kind != OpCase::kValues && op_case.kind != OpCase::kGradients) continue;
    EXPECT_EQ(difference(op_case, *device, kBF16), "") << op_case.name;
    // The shim's own test has the kernels in both dtypes.
    const auto is_matmul = [](const Op& op) { return std::holds_alternative<op::Matmul>(op); };
    if (std::ranges::none_of(ops_of(op_case, kF32), is_matmul)) continue;
    EXPECT_EQ(difference(op_case, *device, kF32), "") << op_case.name;
  }
  EXPECT_GT(device->attention_use().by_cudnn, 0);
  EXPECT_GT(device->attention_use().by_own_kernels, 0);
}

TEST_F(SimulatedGpu, AttendsThroughCudnnWhereItCan) {
  const auto passes_by_cudnn = [](const char* variable, const char* value, bool deterministic = false) {
    const ScopedVariable changed(variable, value);
    const auto device = open({.deterministic = deterministic});
    EXPECT_EQ(difference(kFusedAttention, *device, kBF16), "") << variable << '=' << value;
    return device->attention_use().by_cudnn;
  };
  EXPECT_EQ(passes_by_cudnn("SIMULATED_CUDNN", "91900"), 2);
  EXPECT_EQ(passes_by_cudnn("SIMULATED_CUDNN", "91700"), 2) << "which needs a workspace of zeros";
  EXPECT_EQ(passes_by_cudnn("SIMULATED_REFUSAL", "backward"), 1);
  EXPECT_EQ(passes_by_cudnn("SIMULATED_CUDNN", "0"), 0);
  EXPECT_EQ(passes_by_cudnn("TRIREME_CUDNN", "off"), 0);
  EXPECT_EQ(passes_by_cudnn("SIMULATED_CUDNN", "91900", /*deterministic=*/true), 0);
}

TEST_F(SimulatedGpu, LeavesToOurKernelsWhatOutgrowsCudnnsWorkspace) {
  const auto device = open();
  OpBench b(*device, kBF16, 4 << 20);
  kFusedAttention.set_up(b);
  // cuDNN's workspace follows this stride. With one token, nothing else does.
  auto backward = std::get<op::AttentionBackward>(b.forward[1]);
  op::Attention& forward = backward.forward;
  for (Tensor* t : {&forward.out, &forward.log_sum_exp, &forward.q, &forward.k, &forward.v, &backward.d_out,
                    &backward.d_q, &backward.d_k, &backward.d_v, &backward.scratch})
    *t = t->first_rows(1);
  forward.sample_starts = forward.sample_starts.col_range(0, 2);
  backward.d_q.stride = 1 << 18;
  b.run(std::vector<Op>{forward, backward});
  device->synchronize();
  EXPECT_EQ(device->attention_use().by_cudnn, 1);
  EXPECT_EQ(device->attention_use().by_own_kernels, 1);
}

TEST_F(SimulatedGpu, GivesCudnnTheScratchThatThePlanSizedForALargePass) {
  // One token of a pass whose workspace, for the 1,024 tokens that its graph has, outgrows the device's own.
  const AttentionSizes sizes{kBF16, /*tokens=*/1, /*heads=*/32, /*kv_heads=*/8, /*head_size=*/128};
  for (const AttentionBackend planned_for : {AttentionBackend::kCudnn, AttentionBackend::kOwn}) {
    const auto device = open();
    OpBench b(*device, kBF16, 80 << 20);
    const Tensor qkv = b.input(1, 6144);
    const Tensor d_qkv = b.output(1, 6144);
    const op::Attention forward{b.output(1, 4096),
                                b.output(kF32, 1, 32),
                                qkv.col_range(0, 4096),
                                qkv.col_range(4096, 1024),
                                qkv.col_range(5120, 1024),
                                b.indices({0, 1}),
                                128};
    const Tensor scratch = b.scratch(1, attention_scratch_size(planned_for, sizes));
    b.run(std::vector<Op>{forward,
                          op::AttentionBackward{d_qkv.col_range(0, 4096), d_qkv.col_range(4096, 1024),
                                                d_qkv.col_range(5120, 1024), scratch, b.input(1, 4096), forward}});
    EXPECT_TRUE(std::ranges::none_of(b.read(d_qkv), [](double value) { return std::isnan(value); }));
    EXPECT_EQ(device->attention_use().by_cudnn, planned_for == AttentionBackend::kCudnn ? 2 : 1);
  }
}

TEST_F(SimulatedGpu, TimesByEventsWithoutWaitingAndBeyondItsRingOfThem) {
  const auto device = open();
  OpBench b(*device, kF32, 1 << 20);
  const op::Zero zero{b.output(1, 8)};
  const std::unique_ptr<Stopwatch> stopwatch = device->make_stopwatch();
  const int64_t before = simulator::work_done();
  std::vector<Stopwatch::Mark> marks;
  for (int i = 0; i < 5000; ++i) {
    marks.push_back(stopwatch->mark());
    if (i % 100 == 0) device->run(zero);
    ASSERT_TRUE(i > 1000 || simulator::work_done() == before);
  }
  const double kernel = 1e-3 * simulator::kKernelMilliseconds;
  EXPECT_NEAR(stopwatch->seconds_at(marks.back()) - stopwatch->seconds_at(marks[0]), 50 * kernel, 1e-9);
  EXPECT_NEAR(stopwatch->seconds_at(marks[101]) - stopwatch->seconds_at(marks[100]), kernel, 1e-9);
}

TEST_F(SimulatedGpu, FindsTheFastestAlgorithmAndAddsEachMatmulOnce) {
  for (const bool deterministic : {false, true}) {
    const auto device = open({.deterministic = deterministic});
    OpBench b(*device, kF32, 1 << 20);
    const Tensor one = b.given(kF32, 1, std::vector<float>{1});
    const op::Matmul count{.out = b.given(kF32, 1, std::vector<float>{0}), .a = one, .b = one, .accumulate = true};
    const int64_t plans = simulator::plans_made();
    for (int i = 0; i < 40; ++i) device->run(count);
    EXPECT_EQ(b.read(count.out), Values{40});
    device->run(count);
    EXPECT_EQ(simulator::last_algorithm(), deterministic ? 0 : simulator::kFastestAlgorithm);
    EXPECT_EQ(simulator::plans_made(), plans + 1);
  }
}

TEST_F(SimulatedGpu, GetsRoundWhatCublasRefuses) {
  for (const char* refused : {"bias", "favourite", "matmul"}) {
    const ScopedVariable refusal("SIMULATED_REFUSAL", refused);
    EXPECT_EQ(difference(kBiasedMatmul, *open(), kBF16), "") << refused;
  }
}

TEST_F(SimulatedGpu, NeverWaitsForUploadsOrOps) {
  const auto device = open();
  const int64_t before = simulator::work_done();
  OpBench b(*device, kBF16, 4 << 20);
  for (const OpCase& op_case : {kFusedAttention, kBiasedMatmul}) {
    op_case.set_up(b);
    for (int i = 0; i < 10; ++i) b.run(b.forward);
  }
  EXPECT_GT(device->info().free_bytes, 0);
  EXPECT_EQ(simulator::work_done(), before);
}

TEST_F(SimulatedGpu, UploadsMoreThanItsRingHoldsOnSeveralStreams) {
  const auto device = open();
  constexpr int64_t kCount = cuda::UploadRing::kSegments * cuda::UploadRing::kSegmentBytes / 4 * 3 / 4 + 7;
  Arena arena(*device, 2 * 4 * kCount + 512);
  const Tensor both = arena.take(Use::kWeights, DType::kI32, 2, kCount);
  std::vector<int32_t> sent(2 * kCount);
  std::iota(sent.begin(), sent.end(), 0);
  device->upload(both.first_rows(1), sent.data());
  {
    const OnStream other(*device, Stream::kToDevice);
    device->upload(both.row_range(1, 1), sent.data() + kCount);
  }
  device->synchronize();
  std::vector<int32_t> received(sent.size());
  device->download(received.data(), both);
  EXPECT_TRUE(received == sent);
}

TEST_F(SimulatedGpu, OrdersStreamsByEventsAndByNothingElse) {
  for (const bool waits : {true, false}) {
    const auto device = open();
    ReferenceDevice host;
    Arena host_arena(host, 4096, Place::kHost);
    host_arena.pin_for(*device);
    Arena arena(*device, 4096);
    const Tensor on_host = host_arena.take(Use::kWeights, DType::kI32, 1, 1);
    const Tensor on_device = arena.take(Use::kWeights, DType::kI32, 1, 1);
    on_host.on_host<int32_t>()[0] = 7;
    const Event arrived = device->make_event();
    {
      const OnStream copying(*device, Stream::kToDevice);
      device->run(op::Copy{on_device, on_host});
      device->record(arrived);
    }
    if (waits) device->wait(arrived);
    int32_t seen = 0;
    device->download(&seen, on_device);
    EXPECT_EQ(seen == 7, waits);
  }
}

TEST_F(SimulatedGpu, DescribesTheVisibleGpus) {
  const ScopedVariable count("SIMULATED_GPUS", "4");
  const ScopedVariable visible("CUDA_VISIBLE_DEVICES", "3,1");
  const auto device = open({.gpu = 1});
  EXPECT_EQ(device->facts().pci_bus_id, "ffff:3c:00.0");
  EXPECT_EQ(device->facts().uuid, "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1");
  const DeviceInfo info = device->info();
  EXPECT_TRUE(mentions(info.description + info.libraries, {"Simulated GPU", "sm_90", "cuBLASLt 1", "cuDNN 9.19.0"}));
  EXPECT_EQ(info.memory_bytes - info.free_bytes, info.workspace_bytes);
  EXPECT_TRUE(refuses([] { open({.gpu = 2}); }, {"no GPU 2", "2 GPUs"}));
}

TEST_F(SimulatedGpu, SaysWhatIsMissing) {
  EXPECT_TRUE(refuses_with("SIMULATED_DRIVER", "0", {"no NVIDIA driver", "libcuda.so.1"}));
  EXPECT_TRUE(refuses_with("SIMULATED_DRIVER", "11080", {"driver is too old", "CUDA 11.8"}));
  EXPECT_TRUE(refuses_with("SIMULATED_GPUS", "0", {"finds no GPU", "--gpus"}));
  EXPECT_TRUE(refuses_with("CUDA_VISIBLE_DEVICES", "5", {"CUDA_VISIBLE_DEVICES='5'"}));
  EXPECT_TRUE(refuses_with("SIMULATED_ARCHITECTURE", "75", {"GPU 0", "sm_75", "Ampere"}));
  EXPECT_TRUE(refuses_with("TRIREME_CUBLAS_LIBRARY", "libcublasLt.so.0", {"libcublasLt.so.0 cannot be loaded"}));
  EXPECT_TRUE(refuses_with("TRIREME_CUBLAS_LIBRARY", OLD_MODULE, {"has no function cublasLtGetVersion"}));
  EXPECT_TRUE(refuses_with("TRIREME_CUDA_MODULE", STAND_IN_RUNTIME, {"not Trireme's CUDA module"}));
}

TEST_F(SimulatedGpu, SaysWhatWasWantedAndWhatIsFree) {
  const ScopedVariable memory("SIMULATED_MEMORY_MIB", "3072");
  const auto device = open();
  EXPECT_TRUE(fails(ExitStatus::kDoesNotFit, [&] { Arena(*device, int64_t{7} << 29); },
                    {"GPU 0", "3.50 GiB was wanted", "2.97 GiB of 3.00 GiB is free", "train.microbatch_tokens"}));
  EXPECT_EQ(difference(kBiasedMatmul, *device, kF32), "") << "the failure does not linger";
}

TEST_F(SimulatedGpu, ReportsAFaultWhereverTheHostNextMeetsIt) {
  const auto device = open();
  OpBench b(*device, kBF16, 1 << 20);
  kBiasedMatmul.set_up(b);
  const ScopedVariable fault("SIMULATED_FAULT_AFTER", std::to_string(simulator::work_done() + 1));
  const auto reports = [](const std::function<void()>& action, std::string_view activity) {
    return fails(ExitStatus::kFault, action, {"GPU 0", activity, "illegal memory access", "CUDA_LAUNCH_BLOCKING"});
  };
  EXPECT_TRUE(reports([&] { device->synchronize(); }, "waiting for the GPU"));
  EXPECT_TRUE(reports([&] { device->run(op::Zero{b.contents()[0]}); }, "the op Zero"));
  EXPECT_TRUE(reports([&] { b.run(b.forward); }, "calling a library"));
}

}  // namespace
}  // namespace trireme::test
