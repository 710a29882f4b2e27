#pragma once

// Attention's tiles with AVX-512 BF16. Scores are held transposed, with a query in each lane of a vector: the softmax
// then needs no sums across lanes, and writes its result in the forms that the next matmuls read.

#include "device/cpu/attention_tiles.h"
#include "device/cpu/lookahead.h"
#include "device/cpu/workspace.h"

namespace trireme::cpu::avx512 {

// It has no cap or ALiBi.
bool suits(const op::Attention& op);

// Stacked queries, and the keys that each sees: rows [first, end) of k. All are padded to whole panels, with zeros.
struct Queries {
  Tensor q;
  const int32_t* first;
  const int32_t* end;
  const uint32_t* drop_keys;  // DropMask::row_key of each, with dropout
  int64_t sample_start;
};

// Leaves in `running` what advance_softmax would have after all keys.
void attend(const op::Attention& op, const Queries& queries, int64_t kv_head, const RunningSoftmax& running,
            Workspace workspace);

// A tile of keys, for its part of the gradients.
struct Keys {
  int64_t first;
  Tensor k;  // [keys, D]
  Tensor v;
  Tensor transposed_k;  // as `transpose` leaves it
  Tensor d_k;           // [keys, D] fp32, +=
  Tensor d_v;
};

// `d_out` is stacked as the queries of `range` are, and so is `d_q`, which is written in fp32.
void attend_backward(const op::Attention& op, const Queries& queries, const HeadRange& range, const Keys& keys,
                     const Tensor& d_out, const Tensor& d_q, Lookahead& ahead, Workspace workspace);

}  // namespace trireme::cpu::avx512
