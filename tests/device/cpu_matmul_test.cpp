// The CPU's own matmul at sizes that cross its blocks, and how its work and attention's divide among threads.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "base/threads.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/packed_matmul.h"
#include "device/cpu/tiled_ops.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

// Small whole numbers, so that every sum is exact in fp32, in any order.
class Matrix {
 public:
  Matrix(DType dtype, int64_t rows, int64_t cols, const char* name)
      : values_(rows * (cols + kMargin)), bytes_(4 * values_.size()) {
    const RandomStream random(1, name);
    for (size_t i = 0; i < values_.size(); ++i) values_[i] = static_cast<float>(random.below(i, 7)) - 3;
    convert_on_host(bytes_.data(), dtype, values_.data(), DType::kF32, std::ssize(values_));
    tensor = {reinterpret_cast<uintptr_t>(bytes_.data()), dtype, Place::kDevice, rows, cols, cols + kMargin};
  }

  // Its first values, dense.
  std::vector<int8_t> by_rows(bool transposed) const {
    std::vector<int8_t> dense(tensor.size());
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const auto [row, col] = std::div(i, tensor.cols);
      dense[transposed ? col * tensor.rows + row : i] = static_cast<int8_t>(values_[row * tensor.stride + col]);
    }
    return dense;
  }
  std::vector<float> now() const {
    std::vector<float> values(values_.size());
    convert_on_host(values.data(), DType::kF32, bytes_.data(), tensor.dtype, std::ssize(values));
    return values;
  }

  Tensor tensor;

 private:
  static constexpr int64_t kMargin = 3;

  std::vector<float> values_;
  std::vector<std::byte> bytes_;
};

constexpr unsigned kForms = 12;  // four transpositions of three pairs of dtypes

void check_product(std::array<int64_t, 3> sides, unsigned form) {
  const auto [rows, cols, depth] = sides;
  const bool flips_a = (form & 1) != 0;
  const bool flips_b = (form & 2) != 0;
  const bool is_narrow = form / 4 == 1;
  const DType dtype = form / 4 == 2 ? DType::kF32 : DType::kBF16;
  const Matrix a(dtype, flips_a ? depth : rows, flips_a ? rows : depth, "a");
  const Matrix b(dtype, flips_b ? cols : depth, flips_b ? depth : cols, "b");
  const Matrix out(is_narrow ? DType::kBF16 : DType::kF32, rows, cols, "out");
  std::vector<float> wanted = out.now();
  const std::vector<int8_t> left = a.by_rows(flips_a);
  const std::vector<int8_t> right = b.by_rows(!flips_b);
  for (int64_t i = 0; i < rows * cols; ++i) {
    const int8_t* row = &left[i / cols * depth];
    float& sum = wanted[i / cols * out.tensor.stride + i % cols];
    sum += 0.5F * static_cast<float>(std::inner_product(row, row + depth, &right[i % cols * depth], 0));
    if (is_narrow) sum = BFloat16::from(sum).to_float();
  }
  make_cpu_device()->run(op::Matmul{out.tensor, a.tensor, b.tensor, flips_a, flips_b, true, {}, 0.5F});
  EXPECT_TRUE(out.now() == wanted) << rows << " x " << cols << " x " << depth << " in form " << form;
}

TEST(CpuMatmul, EveryFormIsExactAcrossItsBlocksAndLeavesTheMargins) {
  using Sides = std::array<int64_t, 3>;
  for (const Sides& sides : {Sides{67, 131, 1602}, {7, 1601, 1538}, {2100, 70, 67}, {71, 333, 2}}) {
    for (unsigned form = 0; form < kForms; ++form) {
      set_thread_count(1 + static_cast<int>(form % 3));
      check_product(sides, form);
    }
  }
}

// The matmuls of SmolLM2-135M and of an 8B model, on a microbatch of 4,096 tokens.
TEST(CpuMatmul, TheBusiestOfManyThreadsHasLittleMoreThanItsShare) {
  for (const int threads : {16, 24, 32, 48, 64}) {
    for (const auto& [rows, cols] : {std::pair{4096, 576},
                                     {4096, 960},
                                     {4096, 3072},
                                     {576, 576},
                                     {960, 576},
                                     {576, 1536},
                                     {3072, 576},
                                     {4096, 14336}}) {
      const cpu::ThreadGrid grid(rows, cols, threads);
      EXPECT_LE(static_cast<double>(grid.rows * grid.cols * threads), 1.15 * rows * cols)
          << rows << " x " << cols << " on " << threads;
    }
  }
}

// SmolLM2-135M's heads on 4,096 tokens. Each task goes to the thread that is free first, and costs its pairs.
TEST(CpuAttention, TheBusiestOfManyThreadsHasLittleMoreThanItsShare) {
  const op::Attention op{.q = {.rows = 4096, .cols = 576}, .k = {.rows = 4096, .cols = 192}, .head_size = 64};
  for (const int threads : {16, 24, 32, 48, 64}) {
    for (const int64_t length : {256, 512, 4096}) {
      const int64_t keys = cpu::keys_in_task(op, threads);
      std::vector<int64_t> pairs(threads);
      for (int64_t task = 0; task < op.k.rows / keys * op.kv_heads(); ++task)
        *std::ranges::min_element(pairs) += keys * (length - task / op.kv_heads() * keys % length - keys / 2);
      const int64_t all = std::accumulate(pairs.begin(), pairs.end(), int64_t{0});
      EXPECT_LE(std::ranges::max(pairs) * threads, all * 3 / 2) << length << " on " << threads;
      RecordProperty(std::to_string(length) + "_on_" + std::to_string(threads),
                     static_cast<int>(100 * std::ranges::max(pairs) * threads / all));
    }
  }
}

// With more threads than cores, some start late, and the others take their strips.
TEST(CpuMatmul, ThreadsThatHelpEachOtherTakeEveryStripOnce) {
  set_thread_count(7);
  for (const unsigned form : {1, 5, 6, 9}) check_product({330, 210, 1570}, form);
}

}  // namespace
}  // namespace trireme::test
