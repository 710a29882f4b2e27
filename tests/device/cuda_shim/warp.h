#pragma once

// The instructions that a warp carries out together, given each lane's operands. They follow the figures of the PTX
// manual, and share no code with the kernels.

#include <array>
#include <cstdint>

namespace trireme::test::shim {

inline constexpr int kWarpSize = 32;

struct Operands {
  uint64_t value;  // of a shuffle, in and out
  int mask;
  const uint16_t* row;  // of a load
  uint32_t* loaded;
  float* sum;  // of a product
  const uint32_t* a;
  uint32_t b[2];
};

using Lanes = std::array<Operands, kWarpSize>;
using Instruction = void (*)(Lanes&);

void synchronise(Lanes& lanes);
void shuffle(Lanes& lanes);
void load(Lanes& lanes);
void load_transposed(Lanes& lanes);
void multiply(Lanes& lanes);

// Unless `holds`, ends the process: an exception could not leave a fibre.
void require(bool holds, const char* rule);

}  // namespace trireme::test::shim
