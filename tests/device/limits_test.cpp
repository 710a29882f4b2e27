#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/threads.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/matmul.h"
#include "device/table/op_bench.h"
#include "device/trace/trace_device.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(Device, AnOpWithWrongShapesIsCaughtAtTheSeam) {
  TraceDevice device;
  Arena arena(device, Arena::kUnlimited);
  const Tensor a = arena.take(Use::kWorkspace, DType::kF32, 3, 4);
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { device.run(op::Matmul{.out = a, .a = a, .b = a}); }, {"Matmul"}));
}

TEST(Arena, CountsByUseAndNeverOverruns) {
  TraceDevice device;
  Arena arena(device, 1024);
  arena.take(Use::kWeights, DType::kBF16, 3, 50);
  arena.take(Use::kGradients, DType::kF32, 1, 1);
  EXPECT_EQ(arena.used()[Use::kWeights], 512);
  EXPECT_EQ(arena.used().total(), 768);
  EXPECT_THROW(arena.take(Use::kWeights, DType::kF32, 1, 65), RunError);
}

TEST(Cpu, RoundingToBf16IsExactlyTheHosts) {
  const auto device = make_cpu_device();
  OpBench bench(*device, DType::kBF16, 1 << 20);
  const std::vector<float> values = {1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x1.1p-8F, 3.4e38F, 0.1F};
  const Tensor out = bench.output(1, std::ssize(values));
  device->run(op::Copy{out, bench.given(DType::kF32, 1, values)});
  for (size_t i = 0; i < values.size(); ++i) EXPECT_EQ(bench.read(out)[i], BFloat16::from(values[i]).to_float());
}

// Where a mask of 256 tokens by 512 features keeps a 1.
std::vector<double> kept_by(uint32_t key, int32_t first_token = 0, int64_t first_feature = 0) {
  const auto device = make_cpu_device();
  OpBench bench(*device, DType::kF32, 1 << 20);
  std::vector<int32_t> tokens(256);
  std::iota(tokens.begin(), tokens.end(), first_token);
  const Tensor ones = bench.given(DType::kF32, 256, std::vector<float>(size_t{256} * 512, 1));
  device->run(op::Dropout{ones, ones, {0.25F, key, bench.indices(tokens)}, first_feature});
  return bench.read(ones);
}

// Five standard errors are 0.008 for the mean, and 0.012 for a product.
TEST(Dropout, KeepsTheMeanAndNeighboursAreIndependent) {
  const std::vector<double> mask = kept_by(0);
  const auto count = static_cast<double>(mask.size());
  EXPECT_NEAR(std::accumulate(mask.begin(), mask.end(), 0.0) / count, 1, 0.008);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(mask, 0)) / count, 0.25, 0.006);
  for (const auto& other : {kept_by(1), kept_by(0, 1), kept_by(0, 512), kept_by(0, 0, 1), kept_by(0, 0, 64)}) {
    EXPECT_NEAR(std::inner_product(mask.begin(), mask.end(), other.begin(), 0.0) / count, 1, 0.012);
  }
}

TEST(Dropout, FollowsTheTokenAndTheFeatureWhereverTheyLie) {
  const std::vector<double> whole = kept_by(3);
  const std::vector<double> moved = kept_by(3, 100, 37);
  for (size_t t = 100; t < 256; ++t) {
    for (size_t c = 37; c < 512; ++c) ASSERT_EQ(moved[(t - 100) * 512 + c - 37], whole[t * 512 + c]);
  }
}

// With no room for oneDNN's scratch, matmuls are cut down until they fit.
TEST(Cpu, ProductsFitASmallWorkspace) {
  set_thread_count(2);
  const auto device = make_cpu_device();
  OpBench bench(*device, DType::kBF16, 64 << 20);
  const Tensor room = bench.scratch(1, 1 << 18);
  const Tensor a = bench.input(2100, 700);
  const Tensor b = bench.input(2100, 650);
  const Tensor c = bench.input(700, 600);
  for (op::Matmul product : {op::Matmul{bench.output(DType::kF32, 700, 650), a, b, /*transpose_a=*/true},
                             op::Matmul{bench.output(2100, 640).col_range(0, 600), a, c}}) {
    const Tensor roomy = bench.output(product.out.dtype, product.out.rows, product.out.cols);
    const Tensor tight = bench.output(product.out.dtype, product.out.rows, product.out.cols);
    cpu::Multiplier().run(product, {room.address, room.bytes()});
    device->run(op::Copy{tight, product.out});
    product.out = roomy;
    device->run(product);
    const std::vector<double> expected = bench.read(roomy);
    const std::vector<double> actual = bench.read(tight);
    for (size_t i = 0; i < expected.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], 1e-3 + std::fabs(expected[i]) / 120);
  }
}

// A kernel that turned NaN into a number would hide a broken update from the trainer.
TEST(Cpu, NanReachesTheLossAndTheNorm) {
  const auto device = make_cpu_device();
  OpBench bench(*device, DType::kBF16, 1 << 20);
  const Tensor poisoned = bench.given(DType::kBF16, 1, std::vector<float>{std::numeric_limits<float>::quiet_NaN(), 1});
  const Tensor target = bench.indices({1});
  const Tensor summary = bench.output(DType::kF32, 1, op::SummariseLogits::kColumns);
  const Tensor totals = bench.input(DType::kF64, 1, op::CrossEntropy::kTotals);
  const Tensor norm = bench.input(DType::kF64, 1, 1);
  const Tensor activated = bench.input(1, 1);
  bench.run(std::vector<Op>{op::SummariseLogits{summary, poisoned, target},
                            op::CrossEntropy{totals, bench.output(DType::kF32, 1, summary.cols), summary, target},
                            op::SumSquares{norm, poisoned, Segments::one(2)}, op::Activation{activated, poisoned}});
  for (const Tensor& tensor : {totals, norm, activated}) EXPECT_TRUE(std::isnan(bench.read(tensor)[0]));
}

// The rows lie 2^31 elements apart in memory that is mapped but never touched, so the last starts past 2^32.
TEST(Cpu, CrossEntropyIsRightPastTwoToThe32Elements) {
  constexpr int64_t kStride = (int64_t{1} << 31) + 64;
  constexpr int64_t kBytes = 3 * kStride * 2;
  void* memory = ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const Tensor logits = host_tensor(memory, DType::kBF16, 3, kStride).col_range(0, 100);
  logits.row<BFloat16>(2)[7] = BFloat16::from(2);

  const auto device = make_cpu_device();
  OpBench bench(*device, DType::kBF16, 1 << 20);
  const Tensor targets = bench.indices({-1, -1, 7});
  const Tensor summary = bench.output(DType::kF32, 3, op::SummariseLogits::kColumns);
  const Tensor totals = bench.input(DType::kF64, 1, op::CrossEntropy::kTotals, 0);
  device->run(op::SummariseLogits{summary, logits, targets});
  const Tensor whole = bench.output(DType::kF32, 3, summary.cols);
  device->run(op::CrossEntropy{totals, whole, summary, targets});
  device->run(op::CrossEntropyBackward{logits, whole, targets});

  const double share = std::exp(2.0) / (99 + std::exp(2.0));
  EXPECT_NEAR(bench.read(totals)[op::CrossEntropy::kLoss], -std::log(share), 1e-5);
  EXPECT_EQ(bench.read(totals)[op::CrossEntropy::kCorrect], 1);
  EXPECT_NEAR(logits.row<BFloat16>(2)[7].to_float(), share - 1, 4e-3);
  ::munmap(memory, kBytes);
}

}  // namespace
}  // namespace trireme::test
