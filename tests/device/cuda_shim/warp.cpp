#include "device/cuda_shim/warp.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace trireme::test::shim {
namespace {

void require_own_banks(const Lanes& lanes) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    unsigned banks = 0;  // in groups of four
    for (int row = 0; row < 8; ++row)
      banks |= 1U << (reinterpret_cast<uintptr_t>(lanes[8 * matrix + row].row) / 16 % 8);
    require(banks == 0xffU, "the rows of a matrix lie in different banks");
  }
}

void widen(uint32_t pair, float& first, float& second) {
  const uint32_t bits[] = {pair << 16, pair & 0xffff0000U};
  std::memcpy(&first, &bits[0], sizeof(float));
  std::memcpy(&second, &bits[1], sizeof(float));
}

}  // namespace

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "A kernel broke this rule: %s\n", rule);
  std::abort();
}

void synchronise(Lanes& /*lanes*/) {}

void shuffle(Lanes& lanes) {
  uint64_t values[kWarpSize];
  for (int lane = 0; lane < kWarpSize; ++lane) values[lane] = lanes[lane].value;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane].value = values[(lane ^ lanes[lane].mask) % kWarpSize];
}

void load(Lanes& lanes) {
  require_own_banks(lanes);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      std::memcpy(&lanes[lane].loaded[matrix], lanes[8 * matrix + lane / 4].row + lane % 4 * 2, sizeof(uint32_t));
    }
  }
}

void load_transposed(Lanes& lanes) {
  require_own_banks(lanes);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const Operands* rows = &lanes[8 * matrix + lane % 4 * 2];
      lanes[lane].loaded[matrix] = rows[0].row[lane / 4] | uint32_t{rows[1].row[lane / 4]} << 16;
    }
  }
}

void multiply(Lanes& lanes) {
  float a[16][16];
  float b[16][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const Operands& own = lanes[lane];
    const int group = lane / 4;
    const int k = lane % 4 * 2;
    widen(own.a[0], a[group][k], a[group][k + 1]);
    widen(own.a[1], a[group + 8][k], a[group + 8][k + 1]);
    widen(own.a[2], a[group][k + 8], a[group][k + 9]);
    widen(own.a[3], a[group + 8][k + 8], a[group + 8][k + 9]);
    widen(own.b[0], b[k][group], b[k + 1][group]);
    widen(own.b[1], b[k + 8][group], b[k + 9][group]);
  }
  float product[16][8] = {};
  for (int k = 0; k < 16; ++k) {
    for (int m = 0; m < 16; ++m) {
      for (int n = 0; n < 8; ++n) product[m][n] += a[m][k] * b[k][n];
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].sum[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
}

}  // namespace trireme::test::shim
