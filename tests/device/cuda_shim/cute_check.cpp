// Holds the shim's tensor-core instructions to the layouts that NVIDIA's CuTe gives for them. The kernels are tested
// against the shim, so a layout that both had wrong would otherwise pass. scripts/check-cuda builds and runs this.

#include <cstdio>
#include <cute/tensor.hpp>
// After tensor.hpp, which these need.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "base/dtype.h"
#include "device/cuda_shim/warp.h"

namespace {

using namespace trireme::test::shim;

// Whole numbers, so that every sum is exact.
float value_at(int matrix, int index) { return static_cast<float>((index * (7 + 4 * matrix) + index / 16) % 23 - 11); }

// CuTe maps a lane and one of its values to a column-major index: in [M, K] for A, [N, K] for B and [M, N] for C.
template <class Layout>
uint32_t two_values(int matrix, int lane, int word) {
  const auto bits = [&](int i) -> uint32_t {
    return trireme::BFloat16::from(value_at(matrix, Layout{}(lane, i))).bits;
  };
  return bits(2 * word) | bits(2 * word + 1) << 16;
}

int wrong_sums() {
  using Mma = cute::MMA_Traits<cute::SM80_16x8x16_F32BF16BF16F32_TN>;
  uint32_t a[kWarpSize][4];
  float sums[kWarpSize][4] = {};
  Lanes lanes{};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int word = 0; word < 4; ++word) a[lane][word] = two_values<Mma::ALayout>(0, lane, word);
    lanes[lane] = {.sum = sums[lane],
                   .a = a[lane],
                   .b = {two_values<Mma::BLayout>(1, lane, 0), two_values<Mma::BLayout>(1, lane, 1)}};
  }
  multiply(lanes);

  int wrong = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int index = Mma::CLayout{}(lane, i);
      float sum = 0;
      for (int k = 0; k < 16; ++k) sum += value_at(0, index % 16 + 16 * k) * value_at(1, index / 16 + 8 * k);
      wrong += sums[lane][i] == sum ? 0 : 1;
    }
  }
  return wrong;
}

// CuTe maps a lane and one of its bits to a bit of the data, for what the lane points at and for what it receives.
template <class Copy>
int wrong_elements(Instruction instruction) {
  using Traits = cute::Copy_Traits<Copy>;
  alignas(128) uint16_t rows[kWarpSize][8];
  uint32_t loaded[kWarpSize][4];
  Lanes lanes{};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 8; ++i) rows[lane][i] = static_cast<uint16_t>(typename Traits::SrcLayout{}(lane, 16 * i));
    lanes[lane] = {.row = rows[lane], .loaded = loaded[lane]};
  }
  instruction(lanes);

  int wrong = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 8; ++i) {
      const int got = static_cast<uint16_t>(loaded[lane][i / 2] >> (i % 2 * 16));
      wrong += got == typename Traits::DstLayout{}(lane, 16 * i) ? 0 : 1;
    }
  }
  return wrong;
}

}  // namespace

int main() {
  const int of_mma = wrong_sums();
  const int of_load = wrong_elements<cute::SM75_U32x4_LDSM_N>(load);
  const int of_transposed = wrong_elements<cute::SM75_U16x8_LDSM_T>(load_transposed);
  std::printf("Elements that the shim places otherwise than CuTe: %d in mma, %d in ldmatrix, %d in ldmatrix.trans\n",
              of_mma, of_load, of_transposed);
  return of_mma + of_load + of_transposed == 0 ? 0 : 1;
}
