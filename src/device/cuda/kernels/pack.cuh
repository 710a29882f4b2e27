#pragma once

// A thread reads and writes eight neighbouring elements at a time, in 16-byte accesses where their address allows.
// `Form` is a plain Tensor, or one of the forms of forms.cuh.

#include <type_traits>

#include "device/cuda/kernels/forms.cuh"

#define TRIREME_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

namespace trireme::cuda::kernels {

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

template <class Form>
constexpr uintptr_t address_of(const Form& t, int64_t row, int64_t col) {
  return t.address + ((row * t.stride + col) << (narrow(t) ? 1 : 2));
}

template <class Form>
TRIREME_DEVICE bool is_whole_and_aligned(Spot at, uintptr_t address) {
  return !std::is_same_v<Form, Tensor> || (at.count == kPack && address % sizeof(uint4) == 0);
}

// One element of an fp32 or int32 tensor.
TRIREME_DEVICE float& float_at(const Tensor& t, int64_t row, int64_t col) {
  return global<float>(t.address)[row * t.stride + col];
}
TRIREME_DEVICE int32_t index_at(const Tensor& t, int64_t col) { return global<int32_t>(t.address)[col]; }

// One element of an fp32 or bf16 tensor.
TRIREME_DEVICE float element_at(const Tensor& t, int64_t row, int64_t col) {
  return narrow(t) ? __uint_as_float(uint32_t{global<uint16_t>(t.address)[row * t.stride + col]} << 16)
                   : float_at(t, row, col);
}
TRIREME_DEVICE void set_element(const Tensor& t, int64_t row, int64_t col, float value) {
  if (narrow(t)) {
    global<uint16_t>(t.address)[row * t.stride + col] = static_cast<uint16_t>(two_bf16(value, 0));
  } else {
    float_at(t, row, col) = value;
  }
}
// An absent tensor gets nothing.
TRIREME_DEVICE void add_to_element(const Tensor& t, int64_t row, int64_t col, float value) {
  if (given(t)) set_element(t, row, col, element_at(t, row, col) + value);
}

// An absent tensor reads as zeros.
template <class Form>
TRIREME_DEVICE Bits fetch(const Form& t, Spot at) {
  Bits bits{};
  if (!given(t) || at.count == 0) return bits;
  const uintptr_t address = address_of(t, at.row, at.col);
  if (is_whole_and_aligned<Form>(at, address)) {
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

// An absent tensor is not written.
template <class Form>
TRIREME_DEVICE void put(const Form& t, Spot at, const Bits& bits) {
  if (!given(t) || at.count == 0) return;
  const uintptr_t address = address_of(t, at.row, at.col);
  const auto& words = bits.words;
  if (is_whole_and_aligned<Form>(at, address)) {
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

template <class Form>
TRIREME_DEVICE Pack unpack(const Form& t, const Bits& bits) {
  Pack pack;
  TRIREME_EACH(i, kPack) {
    const uint32_t widened = i % 2 == 0 ? bits.words[i / 2] << 16 : bits.words[i / 2] & 0xffff0000U;
    pack[i] = __uint_as_float(narrow(t) ? widened : bits.words[i]);
  }
  return pack;
}

template <class Form>
TRIREME_DEVICE Bits bits_for(const Form& t, const Pack& pack) {
  Bits bits;
  TRIREME_EACH(i, kPack) bits.words[i] = __float_as_uint(pack[i]);
  if (narrow(t)) {
    TRIREME_EACH(i, kPack / 2) bits.words[i] = two_bf16(pack[2 * i], pack[2 * i + 1]);
  }
  return bits;
}

template <class Form>
TRIREME_DEVICE Pack load(const Form& t, Spot at) {
  return unpack(t, fetch(t, at));
}

template <class Form>
TRIREME_DEVICE void store(const Form& t, Spot at, const Pack& pack) {
  put(t, at, bits_for(t, pack));
}

struct TwoPacks {
  Pack first;
  Pack second;
};

template <class FormA, class FormB>
TRIREME_DEVICE TwoPacks load_both(const FormA& a, Spot in_a, const FormB& b, Spot in_b) {
  const Bits of_a = fetch(a, in_a);
  const Bits of_b = fetch(b, in_b);
  return {unpack(a, of_a), unpack(b, of_b)};
}

// Rounds to bf16 as Dither says, where `indices` holds the low bits of the elements' logical indices.
TRIREME_DEVICE Pack dithered(Pack pack, const uint32_t (&indices)[kPack], uint32_t key) {
  TRIREME_EACH(i, kPack) {
    const uint32_t cut = (__float_as_uint(pack[i]) + (scramble(indices[i], key) >> 16)) & 0xffff0000U;
    if (!isnan(pack[i])) pack[i] = __uint_as_float(cut);
  }
  return pack;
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
  int64_t packs;        // in a row
  uint64_t reciprocal;  // of `packs`, in units of 2^-64: a division would cost as much as most bodies
};

template <class Body>
__global__ void __launch_bounds__(kThreads) each_pack(const __grid_constant__ EachPack<Body> work) {
  const auto row = static_cast<int64_t>(high_product(thread_in_grid() + 1, work.reciprocal));
  const int64_t col = (thread_in_grid() - row * work.packs) * kPack;
  const Spot at{row, col, static_cast<int>(smaller<int64_t>(kPack, work.cols - col))};
  if (row < work.rows && at.count != 0) work.body(at);
}

// Calls body(spot) for each pack of a matrix, in a thread of its own.
template <class Body>
void for_each_pack(int64_t rows, int64_t cols, const Queue& queue, const Body& body) {
  const int64_t packs = divide_up(cols, kPack);
  if (packs == 0) return;
  // Rounded down, and so used on the thread's number plus one. That is exact while threads x packs is below 2^64.
  const uint64_t reciprocal = ~uint64_t{0} / packs;
  start(each_pack<Body>, divide_up(rows * packs, kThreads), kThreads, 0, queue,
        EachPack<Body>{body, rows, cols, packs, reciprocal});
}

}  // namespace trireme::cuda::kernels
