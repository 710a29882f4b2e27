// The decisions that the CUDA back end makes without a GPU.

#include <gtest/gtest.h>

#include <array>
#include <set>

#include "device/cuda/attention_shapes.h"
#include "device/cuda/autotuner.h"
#include "device/cuda/cuda_library.h"
#include "device/cuda/matmul_shapes.h"
#include "device/cuda/peaks.h"
#include "support/fixtures.h"

namespace trireme::cuda {
namespace {

using Four = std::array<int64_t, 4>;
constexpr DType kBF16 = DType::kBF16;
constexpr DType kF32 = DType::kF32;

Tensor at(uintptr_t address, int64_t rows, int64_t cols, DType dtype = kBF16) {
  return {address, dtype, Place::kDevice, rows, cols, cols};
}

TEST(MatmulShape, IsTnForwardNnForTheInputAndNtForTheWeight) {
  const Tensor in = at(0x1000, 100, 64);
  const Tensor weight = at(0x2000, 192, 64);
  const Tensor out = at(0x3000, 100, 192);
  const MatrixLayout of_in{kBF16, 64, 100, 64, 16};
  const MatrixLayout of_weight{kBF16, 64, 192, 64, 16};
  const MatrixLayout of_out{kBF16, 192, 100, 192, 16};

  const op::Matmul forward{.out = out, .a = in, .b = weight, .transpose_b = true, .bias = at(0x4000, 1, 192)};
  EXPECT_EQ(shape_of(forward), (MatmulShape{of_weight, of_in, of_out, true, false, /*adds_bias=*/true}));
  EXPECT_EQ(operands_of(forward).a, weight.address);
  EXPECT_EQ(shape_of({.out = in, .a = out, .b = weight}), (MatmulShape{of_weight, of_out, of_in}));
  EXPECT_EQ(shape_of({.out = at(0x5000, 192, 64, kF32), .a = out, .b = in, .transpose_a = true, .accumulate = true}),
            (MatmulShape{of_in, of_out, {kF32, 64, 192, 64, 16}, false, true, false, /*accumulates=*/true}));
}

TEST(MatmulShape, TellsOfStridesAndPoorAlignment) {
  Tensor one_row = at(0x1004, 1, 7);
  one_row.stride = 0;
  const MatmulShape shape = shape_of({at(0x2008, 1, 5), one_row, at(0x3000, 7, 9).col_range(1, 5)});
  EXPECT_EQ(shape.a, (MatrixLayout{kBF16, 5, 7, 9, 2}));
  EXPECT_EQ(shape.b, (MatrixLayout{kBF16, 7, 1, 7, 4}));
  EXPECT_EQ(shape.d.alignment, 8);
  EXPECT_FALSE(bias_suits_epilogue({.out = at(0x1000, 1, 8), .bias = at(0x2002, 1, 8)}));
  EXPECT_FALSE(bias_suits_epilogue({.out = at(0x1000, 1, 8, kF32), .bias = at(0x2000, 1, 8)}));
}

TEST(Autotuner, GoesByEachCandidatesBestTimeAndThenEnds) {
  Autotuner autotuner(3);
  for (int run = 0; run < Autotuner::kUntimedRuns; ++run) EXPECT_EQ(autotuner.next_trial(), std::nullopt);
  for (const auto& round : {std::array{10.F, 50.F, 9.9F}, {10.F, 8.F, 9.9F}, {10.F, 30.F, 9.9F}}) {
    for (int candidate = 0; candidate < 3; ++candidate) {
      EXPECT_EQ(autotuner.next_trial(), candidate);
      autotuner.report(candidate, round[candidate]);
    }
  }
  EXPECT_EQ(autotuner.next_trial(), std::nullopt);
  EXPECT_EQ(autotuner.leader(), 1);
  autotuner.disqualify(1);
  EXPECT_EQ(autotuner.leader(), 0) << "a lead of 1% is noise";
  autotuner.disqualify(0);
  autotuner.disqualify(2);
  EXPECT_EQ(autotuner.leader(), std::nullopt);
}

// As a block has it: 14 query heads and 2 KV heads of 64, in one fused buffer.
op::AttentionBackward fused_attention(int64_t tokens = 5000) {
  const Tensor qkv = at(0x1000'0000, tokens, 1152);
  const Tensor d_qkv = at(0x2000'0000, tokens, 1152);
  return {d_qkv.col_range(0, 896),
          d_qkv.col_range(896, 128),
          d_qkv.col_range(1024, 128),
          {},
          at(0x3000'0000, tokens, 896),
          {at(0x4000'0000, tokens, 896), at(0x5000'0000, tokens, 14, kF32), qkv.col_range(0, 896),
           qkv.col_range(896, 128), qkv.col_range(1024, 128), at(0x6000'0000, 1, 41, DType::kI32), 64}};
}

TEST(Cudnn, IsOffWhereItIsKnownToFail) {
  const auto why = [](int architecture, int version, bool deterministic = false) {
    return why_cudnn_is_off({architecture, {.cudnn = version, .why_no_cudnn = "absent"}, deterministic});
  };
  for (const int version : {90600, 91002, 91400, 92600}) EXPECT_EQ(why(90, version), "");
  EXPECT_EQ(why(100, 90700), "");
  EXPECT_EQ(why(90, 0), "absent");
  EXPECT_TRUE(test::mentions(why(90, 90501), {"9.5.1", "9.6.0"}));
  EXPECT_TRUE(test::mentions(why(100, 90600), {"9.7.0", "sm_100"}));
  EXPECT_TRUE(test::mentions(why(90, 91000) + why(90, 91001), {"9.10.0", "9.10.1"}));
  EXPECT_TRUE(test::mentions(why(80, 91900) + why(89, 91900) + why(120, 91900), {"sm_80", "sm_89", "sm_120"}));
  EXPECT_TRUE(test::mentions(why(90, 91900, /*deterministic=*/true), {"deterministic"}));
}

TEST(Cudnn, TakesOnlyWhatItComputesAsWeDo) {
  const auto takes = [](void (*change)(op::Attention&), int architecture = 90) {
    op::AttentionBackward op = fused_attention();
    change(op.forward);
    return cudnn_takes(op, architecture);
  };
  EXPECT_TRUE(takes([](op::Attention& op) { op.window = 100; }));
  EXPECT_TRUE(takes([](op::Attention& op) { op.causal = false; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.slopes = at(0x100, 1, 14, kF32); }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.dropout.rate = 0.1F; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.q.dtype = kF32; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.k.rows += 1; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.v.address += 8; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.out.stride += 4; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.log_sum_exp.stride += 2; }));
  EXPECT_FALSE(takes([](op::Attention& op) { op.log_sum_exp.stride = op.q.cols / (op.head_size = 8); }));
  const auto widen = [](op::Attention& op) { op.log_sum_exp.stride = op.q.cols / (op.head_size = 256); };
  EXPECT_TRUE(takes(widen, 90));
  EXPECT_FALSE(takes(widen, 100));
}

TEST(Cudnn, ReadsAFusedBufferThroughStrides) {
  const op::Attention op = fused_attention().forward;
  const CudnnCall call = cudnn_call(op, 0x7000'0000);
  EXPECT_EQ(call.shape.dimensions(kQ), (Four{128, 14, 6144, 64}));
  EXPECT_EQ(call.shape.dimensions(kV), (Four{128, 2, 6144, 64}));
  EXPECT_EQ(call.shape.strides(kV), (Four{int64_t{6144} * 1152, 64, 1152, 1}));
  EXPECT_EQ(call.shape.dimensions(kStatistics), (Four{128, 14, 6144, 1}));
  EXPECT_EQ(call.shape.strides(kStatistics), (Four{int64_t{6144} * 14, 1, 14, 1}));
  EXPECT_EQ(call.shape.scale, 0.125F);
  EXPECT_EQ(call.operands.data[kV], op.v.address);
  EXPECT_EQ(call.layout.offsets[kOut].stride, 896);
  EXPECT_EQ(call.layout.offsets[kDOut].address, 0U);
}

TEST(Cudnn, WritesGroupedKeysGradientsDenselyInPartsOfTheWorkspaceThatDoNotOverlap) {
  const CudnnCall call = cudnn_call(fused_attention(), 0x7000'0000);
  EXPECT_EQ(call.shape.token_strides, (std::array<int64_t, kOperands>{1152, 1152, 1152, 896, 14, 896, 1152, 128, 128}));
  uintptr_t end = 0x7000'0000;
  const auto follows = [&](uintptr_t address, int64_t bytes) {
    EXPECT_TRUE(address >= end && address % 256 == 0);
    end = address + bytes;
  };
  follows(call.operands.data[kDK], call.dense_d_k.bytes());
  follows(call.operands.data[kDV], call.dense_d_v.bytes());
  follows(call.operands.lengths, 4 * call.shape.slots);
  for (const uintptr_t offsets : call.operands.offsets) follows(offsets, 8 * (call.shape.slots + 1));
  follows(call.operands.workspace, 0);
}

TEST(Cudnn, SeesFewShapes) {
  std::set<int64_t> seen;
  for (int64_t tokens = 1; tokens <= 32768; ++tokens) {
    const int64_t rounded = tokens_for(tokens);
    ASSERT_TRUE(rounded >= tokens && (rounded == 1024 || rounded < tokens * 3 / 2) && slots_for(tokens) >= tokens);
    seen.insert(rounded);
  }
  EXPECT_EQ(seen.size(), 11U);
}

TEST(Peaks, GoByWholeWordsOfTheName) {
  EXPECT_EQ(peaks_of("NVIDIA A100-SXM4-80GB").bf16, 312e12);
  EXPECT_EQ(peaks_of("NVIDIA A10").bf16, 125e12);
  EXPECT_EQ(peaks_of("NVIDIA H100 80GB HBM3").bf16, 989e12);
  EXPECT_EQ(peaks_of("NVIDIA H100 PCIe").bf16, 756e12);
  EXPECT_EQ(peaks_of("NVIDIA A100-SXM4-40GB MIG 1g.5gb").bf16, 0);
  EXPECT_EQ(peaks_of("NVIDIA RTX A4000").bf16, 0);
}

TEST(CudaLibrary, SaysWhatIsWrongWithTheModule) {
  const test::TempFolder folder;
  const auto refuses = [](const std::string& path, std::initializer_list<std::string_view> parts) {
    const test::ScopedVariable module("TRIREME_CUDA_MODULE", path);
    return test::refuses([] { CudaLibrary(); }, parts);
  };
  EXPECT_TRUE(refuses(folder / "none.so", {"was not built", "none.so", "nvcc"}));
  EXPECT_TRUE(refuses(folder.write("text.so", "text"), {"cannot be loaded", "text.so", "LD_LIBRARY_PATH"}));
  EXPECT_TRUE(refuses(OLD_MODULE, {"from another Trireme"}));
}

}  // namespace
}  // namespace trireme::cuda
