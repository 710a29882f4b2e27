#include <gtest/gtest.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "device/cuda_shim/shim.h"
// After the shim, which gives it what nvcc would.
#include "device/cuda/kernels/forms.cuh"
#include "device/reference/reference_device.h"
#include "device/table/op_outcome.h"

// The sanitizer's substitute stacks assume one call stack per thread.
extern "C" const char* __asan_default_options() { return "detect_stack_use_after_return=0"; }

namespace trireme::test {

void shim::submit(const Grid& grid, const void* arguments, size_t /*argument_bytes*/, void* /*stream*/) {
  run_grid(grid, arguments);
}

namespace {

namespace kernels = cuda::kernels;
using Values = std::vector<double>;
constexpr DType kF32 = DType::kF32;
constexpr DType kBF16 = DType::kBF16;

// The CUDA kernels on the host. The sanitizer guards whatever has not been uploaded.
class ShimDevice final : public HostDevice {
 public:
  ShimDevice() {
    static std::vector<std::byte> workspace(kernels::kWorkspaceBytes);
    std::memset(workspace.data(), 0xff, workspace.size());
    queue.workspace = reinterpret_cast<uintptr_t>(workspace.data());
  }

  DeviceInfo info() const override { return {.description = "CUDA kernels on the host"}; }

  uintptr_t allocate(int64_t bytes) override {
    const uintptr_t address = HostDevice::allocate(bytes);
    __asan_poison_memory_region(Tensor{.address = address}.row(0), bytes);
    return address;
  }
  void release(uintptr_t address, int64_t bytes) noexcept override {
    __asan_unpoison_memory_region(Tensor{.address = address}.row(0), bytes);
    HostDevice::release(address, bytes);
  }
  void upload(const Tensor& to, const void* from) override {
    __asan_unpoison_memory_region(to.row(0), to.bytes());
    HostDevice::upload(to, from);
  }
  void download(void* to, const Tensor& from) override {
    __asan_unpoison_memory_region(from.row(0), from.bytes());
    HostDevice::download(to, from);
  }

  kernels::Queue queue;

 private:
  void launch(const Op& op) override {
    std::visit([this](const auto& typed) { kernels::launch(typed, queue); }, op);
  }
};

// The margins show a stray write by themselves. This also catches a read whose value is then thrown away.
OpCase with_guarded_margins(OpCase op_case) {
  constexpr int64_t kMargin = 128;  // as in OpBench
  op_case.set_up = [set_up = op_case.set_up](OpBench& bench) {
    set_up(bench);
    for (const Tensor& tensor : bench.contents()) {
      for (const Tensor& margin : {tensor.col_range(0, kMargin), tensor.col_range(tensor.cols - kMargin, kMargin)}) {
        __asan_poison_memory_region(margin.row(0), margin.bytes());
      }
    }
  };
  return op_case;
}

std::vector<OpCase> small_cases() {
  std::vector<OpCase> cases = op_table();
  std::erase_if(cases, [](const OpCase& op_case) { return op_case.kind > OpCase::kGradients; });
  return cases;
}

using CudaKernels = ::testing::TestWithParam<OpCase>;

TEST_P(CudaKernels, MatchReferenceWithTheSameBitsInEitherOrder) {
  ReferenceDevice reference;
  ShimDevice device;
  device.queue.most_shared_bytes = kernels::kMuchSharedBytes;
  const OpCase guarded = with_guarded_margins(GetParam());
  for (const auto& [dtype, tolerance] : {std::pair{kF32, 2e-5}, {kBF16, 3e-2}}) {
    SCOPED_TRACE(name_of(dtype));
    shim::set_order(shim::Order::kRising);
    const OpOutcome rising = outcome_of(guarded, device, dtype);
    EXPECT_EQ(first_difference(rising, outcome_of(GetParam(), reference, dtype), tolerance), "");
    shim::set_order(shim::Order::kFalling);
    EXPECT_EQ(first_difference(outcome_of(guarded, device, dtype), rising, 0), "");
  }
}

using CudaAttention = ::testing::TestWithParam<OpCase>;

// The tiles depend on the GPU's shared memory.
TEST_P(CudaAttention, MatchesReferenceWithAtomicsOnEitherKindOfGpu) {
  ReferenceDevice reference;
  const OpOutcome expected = outcome_of(GetParam(), reference, kBF16);
  for (const int bytes : {kernels::kLittleSharedBytes, kernels::kMuchSharedBytes}) {
    // The cases that are named for their heads reach every shape of tile.
    if (bytes == kernels::kMuchSharedBytes && GetParam().name.find("head_") == std::string::npos) continue;
    ShimDevice device;
    device.queue.most_shared_bytes = bytes;
    device.queue.may_reorder_sums = true;
    shim::set_order(bytes == kernels::kLittleSharedBytes ? shim::Order::kRising : shim::Order::kFalling);
    EXPECT_EQ(first_difference(outcome_of(with_guarded_margins(GetParam()), device, kBF16), expected, 3e-2), "");
  }
}

std::vector<OpCase> attention_cases() {
  std::vector<OpCase> cases = small_cases();
  std::erase_if(cases, [](const OpCase& op_case) { return !op_case.name.starts_with("attention"); });
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Table, CudaAttention, ::testing::ValuesIn(attention_cases()),
                         [](const auto& named) { return named.param.name; });
INSTANTIATE_TEST_SUITE_P(Table, CudaKernels, ::testing::ValuesIn(small_cases()),
                         [](const auto& named) { return named.param.name; });

// The table's tolerance would hide wrong random bits. Here the arithmetic is exact, so the rounding must be too.
TEST(CudaKernel, RoundsWithExactlyTheDithersBits) {
  for (const Window& window : {Window{.origin = (int64_t{1} << 32) - 99, .first = 3}, Window{40, 3, 11, 2}}) {
    for (const int64_t size : {1003, 1008}) {
      const auto set_up = [&](OpBench& b) {
        Segments parts;
        parts.add({8, 480, {5, window}});
        parts.add({496, size - 496, {6, window}});
        const auto row = [&] { return b.input(1, size); };
        const Tensor ones = b.given(kBF16, 1, std::vector<float>(size, 1));
        const Tensor small = b.given(kBF16, 1, std::vector<float>(size, 0.09375F));
        b.forward = {op::Accumulate{row(), row(), parts},
                     op::AdamW{row(), row(), ones, b.output(1, size), small, 0, 0.5, 0.5, 1, 0, 1, 1, parts},
                     op::Lion{row(), row(), b.output(1, size), row(), 0x1p-10, 0.5, 0.5, 0, 1, parts},
                     op::ScatterAddRows{b.input(3, size), b.given(kBF16, 4, std::vector<float>(4 * size, 0x1p-10F)),
                                        b.indices({9, 7, 9, 9}), 7, -1, /*dither_key=*/5}};
      };
      ReferenceDevice reference;
      ShimDevice device;
      const OpCase exact{"exact", OpCase::kValues, set_up};
      const OpOutcome expected = outcome_of(exact, reference, kBF16);
      EXPECT_EQ(first_difference(outcome_of(exact, device, kBF16), expected, 0), "");
    }
  }
}

// The kernels for odd shapes are right too, so only this shows that training's shapes do not get them.
TEST(CudaKernel, IsChosenByDtypeAndAlignmentOnTheHost) {
  using kernels::BF16;
  using kernels::F32;
  const auto choice = [](const Tensor& a, const Tensor& b) {
    std::string forms;
    kernels::with_signature<kernels::Signature<BF16, BF16>, kernels::Signature<F32, BF16>>(
        {{a}, {b}}, [&]<class... Forms>(kernels::Signature<Forms...>) {
          ((forms += std::is_same_v<Forms, BF16> ? "bf16 " : (std::is_same_v<Forms, F32> ? "fp32 " : "any ")), ...);
        });
    return forms;
  };
  const Tensor narrow{0x1000, kBF16, Place::kDevice, 4, 64, 72};
  const Tensor wide{0x1000, kF32, Place::kDevice, 4, 64, 68};
  EXPECT_EQ(choice(narrow, narrow.col_range(8, 16)), "bf16 bf16 ");
  EXPECT_EQ(choice(wide, {}), "fp32 bf16 ");
  EXPECT_EQ(choice(wide, wide), "any any ");
  EXPECT_EQ(choice(narrow, narrow.col_range(4, 16)), "any any ");
  EXPECT_EQ(choice(narrow, narrow.col_range(8, 12)), "any any ");
  EXPECT_EQ(choice(narrow, {0x1000, kBF16, Place::kDevice, 4, 64, 68}), "any any ");
}

TEST(CudaKernel, MovesOtherDtypesBitForBit) {
  ShimDevice device;
  for (const DType dtype : {DType::kI32, DType::kF64, DType::kF16}) {
    const int64_t size = size_of(dtype);
    std::vector<uint8_t> in(size * 2 * 21);
    std::iota(in.begin(), in.end(), 200);
    std::vector<uint8_t> out(in.size(), 1);
    const Tensor to = host_tensor(out.data(), dtype, 2, 21);
    device.run(op::Copy{to, host_tensor(in.data(), dtype, 2, 21)});
    EXPECT_EQ(out, in);
    device.run(op::Zero{to.col_range(1, 19)});
    for (const int64_t row : {0, 1}) std::fill_n(in.begin() + (21 * row + 1) * size, 19 * size, 0);
    EXPECT_EQ(out, in);
  }
}

// A kernel that turned NaN into a number would hide a broken update from the trainer.
TEST(CudaKernel, NanReachesTheLossAndTheNorm) {
  ShimDevice device;
  OpBench b(device, kBF16, 1 << 20);
  const Tensor poisoned = b.given(kBF16, 1, std::vector<float>{std::numeric_limits<float>::quiet_NaN(), 1});
  const Tensor target = b.indices({1});
  const Tensor summary = b.output(kF32, 1, op::SummariseLogits::kColumns);
  const Tensor totals = b.input(DType::kF64, 1, op::CrossEntropy::kTotals);
  const Tensor norm = b.input(DType::kF64, 1, 1);
  const std::vector<Tensor> outs = {b.input(1, 2), b.input(1, 2), b.input(1, 2), b.input(1, 2)};
  b.run(std::vector<Op>{
      op::SummariseLogits{summary, poisoned, target},
      op::CrossEntropy{totals, b.output(kF32, 1, summary.cols), summary, target},
      op::SumSquares{norm, poisoned, Segments::one(2)}, op::Activation{outs[0], poisoned, op::Function::kRelu},
      op::Activation{outs[1], poisoned, op::Function::kClamp, 1}, op::Accumulate{outs[2], poisoned, Segments::one(2)},
      op::Attention{outs[3], b.output(kF32, 1, 1), poisoned, b.input(1, 2), b.input(1, 2), b.indices({0, 1}), 2}});
  for (const Tensor& t : {totals, norm, outs[0], outs[1], outs[2], outs[3]}) EXPECT_TRUE(std::isnan(b.read(t)[0]));
}

// The rows lie 2^31 elements apart in memory that is mapped but hardly touched, so the last starts past 2^32.
TEST(CudaKernel, IsRightPastTwoToThe32Elements) {
  constexpr int64_t kStride = (int64_t{1} << 31) + 64;
  constexpr int64_t kBytes = 3 * kStride * 4;
  void* memory = ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const auto set_up = [&](OpBench& b) {
    const Tensor wide = host_tensor(memory, b.dtype(), 3, kStride).col_range(0, 8 * 16);
    const auto part = [&](int64_t i) { return wide.col_range(16 * i, 16); };
    const Tensor ids = b.indices({2, 0, 2});
    const Tensor summary = b.output(kF32, 3, op::SummariseLogits::kColumns);
    const op::Attention attention{part(3), b.output(kF32, 3, 1), part(0), part(1), part(2), b.indices({0, 3}), 16};
    b.forward = {op::Copy{wide, b.input(3, wide.cols)},
                 attention,
                 op::AttentionBackward{part(4), part(5), part(6), b.scratch(3, 17), part(7), attention},
                 op::Norm{.out = part(0), .inverse_rms = b.output(kF32, 3, 1), .in = part(1), .weight = b.input(1, 16)},
                 op::ScatterAddRows{part(1), part(2), ids},
                 op::SummariseLogits{summary, part(7), ids},
                 op::CrossEntropyBackward{part(7), summary, ids},
                 op::Copy{b.output(3, wide.cols), wide}};
  };
  ReferenceDevice reference;
  ShimDevice device;
  const OpCase far{"far", OpCase::kValues, set_up};
  EXPECT_EQ(first_difference(outcome_of(far, device, kF32), outcome_of(far, reference, kF32), 2e-5), "");
  EXPECT_EQ(first_difference(outcome_of(far, device, kBF16), outcome_of(far, reference, kBF16), 3e-2), "");
  ::munmap(memory, kBytes);
}

TEST(CudaKernel, SpreadsABias) {
  ShimDevice device;
  OpBench b(device, kBF16, 1 << 20);
  const Tensor out = b.output(kF32, 2, 3);
  const Tensor bias = b.given(kBF16, 1, std::vector<float>{1, 2, 3});
  kernels::launch(kernels::SpreadBias{out, bias}, device.queue);
  EXPECT_EQ(b.read(out), (Values{1, 2, 3, 1, 2, 3}));
  kernels::launch(kernels::SpreadBias{out, bias, /*accumulate=*/true}, device.queue);
  EXPECT_EQ(b.read(out), (Values{2, 4, 6, 2, 4, 6}));
}

TEST(CudaKernel, LaysOutSamplesForCudnn) {
  constexpr int64_t kFar = int64_t{1} << 30;
  const std::vector<int32_t> starts = {0, 3, 10};
  std::vector<int32_t> lengths(4, -1);
  std::vector<int64_t> near(5, -1);
  std::vector<int64_t> far(5, -1);
  const auto address = [](auto& values) { return reinterpret_cast<uintptr_t>(values.data()); };
  kernels::launch(kernels::RaggedLayout{host_tensor(starts.data(), DType::kI32, 1, 3),
                                        4,
                                        address(lengths),
                                        {{address(near), 2}, {}, {address(far), kFar}}},
                  {});
  EXPECT_EQ(lengths, (std::vector<int32_t>{3, 7, 0, 0}));
  EXPECT_EQ(near, (std::vector<int64_t>{0, 6, 20, 20, 20}));
  EXPECT_EQ(far, (std::vector<int64_t>{0, 3 * kFar, 10 * kFar, 10 * kFar, 10 * kFar}));
}

struct Handover {
  int* received;
  bool barrier;
};

// The first thread leaves a number for the last.
void reduce(Handover handover) {
  if (kernels::threadIdx.x == 0) *kernels::shared<int>() = 7;
  if (handover.barrier) kernels::__syncthreads();
  if (kernels::threadIdx.x == 63) *handover.received = *kernels::shared<int>();
}

TEST(Shim, ShowsAMissingBarrier) {
  shim::set_order(shim::Order::kFalling);
  for (const bool barrier : {true, false}) {
    int received = 0;
    kernels::start(reduce, 1, 64, sizeof(int), {}, Handover{&received, barrier});
    EXPECT_EQ(received == 7, barrier);
  }
}

void shuffle_in_lanes(unsigned lanes) {
  if (kernels::threadIdx.x < lanes) kernels::shuffle_xor(1, 1);
}

TEST(ShimDeathTest, RefusesAShuffleThatALaneMisses) {
  EXPECT_DEATH(kernels::start(shuffle_in_lanes, 1, 32, 0, {}, 31U), "all lanes of a warp");
}

}  // namespace
}  // namespace trireme::test
