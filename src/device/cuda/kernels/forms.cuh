#pragma once

// What a kernel knows of a tensor when it is compiled. Of a plain Tensor it knows nothing, so each access branches on
// the dtype and the alignment, and the compiler then waits for one load before it starts the next. The host therefore
// picks a kernel that was compiled for the tensors' forms, and plain Tensors serve only for odd shapes and rare dtypes.

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <type_traits>

#include "device/cuda/kernels/threads.cuh"

namespace trireme::cuda::kernels {

inline constexpr int kPack = 8;  // the neighbouring elements that a thread reads and writes at a time

// A tensor of this dtype whose rows are whole packs and start on 16 bytes. It may still be absent.
template <DType kDType>
struct Aligned : Tensor {
  static bool suits(const Tensor& t) {
    const bool rows_are_aligned = t.address % 16 == 0 && (t.rows == 1 || t.stride * size_of(kDType) % 16 == 0);
    return !t || (t.dtype == kDType && t.cols % kPack == 0 && rows_are_aligned);
  }
};
using BF16 = Aligned<DType::kBF16>;
using F32 = Aligned<DType::kF32>;

// An optional tensor that is not given, and takes no registers.
struct Absent : Tensor {
  static bool suits(const Tensor& t) { return !t; }
};

template <class Form>
TRIREME_DEVICE Form as(const Tensor& t) {
  return Form{t};
}

constexpr bool given(const Tensor& t) { return t.address != 0; }
constexpr bool given(const Absent& /*t*/) { return false; }

constexpr bool narrow(const Tensor& t) { return t.dtype == DType::kBF16; }
template <DType kDType>
constexpr bool narrow(const Aligned<kDType>& /*t*/) {
  return kDType == DType::kBF16;
}

// Tensors that a kernel takes in one form.
using Alike = std::initializer_list<Tensor>;

// The forms that a kernel is compiled for, one for each Alike.
template <class... Forms>
struct Signature {
  using Fallback = Signature<std::common_type_t<Tensor, Forms>...>;  // all plain

  static bool suits(const Alike (&groups)[sizeof...(Forms)]) {
    const Alike* group = groups;
    return (std::ranges::all_of(*group++, Forms::suits) && ...);
  }
};

// Calls `start` with the first signature that suits the tensors, or else with one of plain Tensors. `whole_packs` is
// false if the kernel will cut up their rows at other places than between packs.
template <class First, class... Others, size_t kGroups, class Start>
void with_signature(const Alike (&groups)[kGroups], const Start& start, bool whole_packs = true) {
  const auto tries = [&](auto signature) { return signature.suits(groups) && (start(signature), true); };
  if (!whole_packs || !(tries(First{}) || ... || tries(Others{}))) start(typename First::Fallback{});
}

}  // namespace trireme::cuda::kernels
