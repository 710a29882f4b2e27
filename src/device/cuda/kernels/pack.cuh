#pragma once

// A thread reads and writes eight neighbouring elements at a time, in 16-byte accesses where their address allows.
// A tensor's dtype is a branch that all threads take alike, which costs a memory-bound kernel nothing and spares the
// build a kernel for every mix of dtypes.

#include "device/cuda/kernels/threads.cuh"

#define TRIREME_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

namespace trireme::cuda::kernels {

inline constexpr int kPack = 8;

// Where a pack lies. Only its first `count` elements exist: the others read as zero and are not written.
struct Spot {
  int64_t row;
  int64_t col;
  int count;

  TRIREME_DEVICE Spot in_row(int64_t other) const { return {other, col, count}; }
  TRIREME_DEVICE Spot shifted(int64_t cols) const { return {row, col + cols, count}; }
};

TRIREME_DEVICE Spot spot(int64_t row, int64_t col, int64_t end_col) {
  return {row, col, static_cast<int>(larger<int64_t>(0, smaller<int64_t>(kPack, end_col - col)))};
}

struct Pack {
  float values[kPack];

  TRIREME_DEVICE float& operator[](int i) { return values[i]; }
  TRIREME_DEVICE float operator[](int i) const { return values[i]; }
  TRIREME_DEVICE Pack& operator+=(const Pack& other) {
    TRIREME_EACH(i, kPack) values[i] += other[i];
    return *this;
  }
};

// A pack as it lies in memory; bf16 fills the first half. A thread stalls only when it first uses what it has read,
// so a kernel fetches all its operands before it unpacks one.
struct Bits {
  uint32_t words[kPack];
};

constexpr bool given(const Tensor& t) { return t.address != 0; }
constexpr bool narrow(const Tensor& t) { return t.dtype == DType::kBF16; }
constexpr uintptr_t address_of(const Tensor& t, int64_t row, int64_t col) {
  return t.address + ((row * t.stride + col) << (narrow(t) ? 1 : 2));
}

// One element of an fp32 or int32 tensor.
TRIREME_DEVICE float& float_at(const Tensor& t, int64_t row, int64_t col) {
  return global<float>(t.address)[row * t.stride + col];
}
TRIREME_DEVICE int32_t index_at(const Tensor& t, int64_t col) { return global<int32_t>(t.address)[col]; }

// An absent tensor reads as zeros.
TRIREME_DEVICE Bits fetch(const Tensor& t, Spot at) {
  Bits bits{};
  if (!given(t) || at.count == 0) return bits;
  const uintptr_t address = address_of(t, at.row, at.col);
  if (at.count == kPack && address % sizeof(uint4) == 0) {
    const uint4 low = global<uint4>(address)[0];
    uint4 high{};
    if (!narrow(t)) high = global<uint4>(address)[1];
    bits = {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  } else if (narrow(t)) {
    TRIREME_EACH(i, kPack) {
      if (i < at.count) bits.words[i / 2] |= uint32_t{global<uint16_t>(address)[i]} << (i % 2 * 16);
    }
  } else {
    TRIREME_EACH(i, kPack) {
      if (i < at.count) bits.words[i] = global<uint32_t>(address)[i];
    }
  }
  return bits;
}

TRIREME_DEVICE void put(const Tensor& t, Spot at, const Bits& bits) {
  const uintptr_t address = address_of(t, at.row, at.col);
  const auto& words = bits.words;
  if (at.count == kPack && address % sizeof(uint4) == 0) {
    global<uint4>(address)[0] = uint4{words[0], words[1], words[2], words[3]};
    if (!narrow(t)) global<uint4>(address)[1] = uint4{words[4], words[5], words[6], words[7]};
  } else if (narrow(t)) {
    TRIREME_EACH(i, kPack) {
      if (i < at.count) global<uint16_t>(address)[i] = static_cast<uint16_t>(words[i / 2] >> (i % 2 * 16));
    }
  } else {
    TRIREME_EACH(i, kPack) {
      if (i < at.count) global<uint32_t>(address)[i] = words[i];
    }
  }
}

TRIREME_DEVICE Pack unpack(const Tensor& t, const Bits& bits) {
  Pack pack;
  TRIREME_EACH(i, kPack) {
    const uint32_t widened = i % 2 == 0 ? bits.words[i / 2] << 16 : bits.words[i / 2] & 0xffff0000U;
    pack[i] = __uint_as_float(narrow(t) ? widened : bits.words[i]);
  }
  return pack;
}

TRIREME_DEVICE Bits bits_for(const Tensor& t, const Pack& pack) {
  Bits bits;
  TRIREME_EACH(i, kPack) bits.words[i] = __float_as_uint(pack[i]);
  if (narrow(t)) {
    TRIREME_EACH(i, kPack / 2) bits.words[i] = two_bf16(pack[2 * i], pack[2 * i + 1]);
  }
  return bits;
}

TRIREME_DEVICE Pack load(const Tensor& t, Spot at) { return unpack(t, fetch(t, at)); }
TRIREME_DEVICE void store(const Tensor& t, Spot at, const Pack& pack) { put(t, at, bits_for(t, pack)); }

struct TwoPacks {
  Pack first;
  Pack second;
};

TRIREME_DEVICE TwoPacks load_both(const Tensor& a, Spot in_a, const Tensor& b, Spot in_b) {
  const Bits of_a = fetch(a, in_a);
  const Bits of_b = fetch(b, in_b);
  return {unpack(a, of_a), unpack(b, of_b)};
}

// An fp32 matrix in the workspace, with aligned rows.
inline Tensor matrix_at(uintptr_t address, int64_t rows, int64_t cols) {
  return {address, DType::kF32, Place::kDevice, rows, cols, round_up(cols, kPack)};
}

template <class Body>
struct EachPack {
  Body body;
  int64_t rows;
  int64_t cols;
};

template <class Body>
__global__ void __launch_bounds__(kThreads) each_pack(const __grid_constant__ EachPack<Body> work) {
  const int64_t packs = divide_up(work.cols, kPack);
  const int64_t row = work.rows == 1 ? 0 : thread_in_grid() / packs;
  const int64_t col = (thread_in_grid() - row * packs) * kPack;
  if (row < work.rows && col < work.cols) work.body(spot(row, col, work.cols));
}

// Calls body(spot) for each pack of a matrix, in a thread of its own.
template <class Body>
void for_each_pack(int64_t rows, int64_t cols, const Queue& queue, const Body& body) {
  start(each_pack<Body>, divide_up(rows * divide_up(cols, kPack), kThreads), kThreads, 0, queue,
        EachPack<Body>{body, rows, cols});
}

}  // namespace trireme::cuda::kernels
