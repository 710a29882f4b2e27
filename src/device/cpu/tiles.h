#pragma once

// Vector work on small matrices, on the calling thread. Any of them may be fp32 or bf16.

#include "base/tensor.h"

namespace trireme::cpu {

// out = factors[row] * in * mask + addend, of which all but `in` are optional. `out` may be one of the others. If it is
// larger than `in`, the rest of it becomes zeros.
struct Mix {
  Tensor out;
  Tensor in;
  const float* factors = nullptr;
  Tensor addend;
  Tensor mask;
};
void mix(const Mix& op);

// The dot product of each row of `a` with that of `b`.
void dot_rows(float* dots, const Tensor& a, const Tensor& b);

// For these three, the tensors are fp32 and whole vectors wide.
void find_row_maxima(float* maxima, const Tensor& in);
// values[i, j] = exp(values[i, j] - shifts[i]) + floor
void exponentiate(const Tensor& values, const float* shifts, float floor);
// Takes `gradient` back through that, given its result.
void differentiate_exponentials(const Tensor& gradient, const Tensor& values, float floor);

// out[i, j] = exp(sums[i] - sums[j]) for j <= i, and else 0. `out` is square, fp32 and at most 64 wide.
void fill_with_decays(const Tensor& out, const double* sums);

// `out` = (I + the strictly lower part of `lower`)^-1. Both are fp32, square, and whole vectors wide.
void invert_unit_lower(const Tensor& out, const Tensor& lower);

}  // namespace trireme::cpu
