#pragma once

#include "comm/collectives.h"
#include "model/adapters.h"

namespace trireme {

// One projection: y = x weight^T + bias, and what its adapters add. The bias is optional. The gradients are given in
// a backward pass, unless they are of something frozen.
struct Linear {
  Tensor weight;
  Tensor bias;
  Tensor d_weight;
  Tensor d_bias;
  bool accumulate = true;  // to the matrices' gradients; otherwise they are overwritten
  Adapter adapter;
};

// Every projection goes through here, and so does all of tensor parallelism. Outside attention and the MLP a rank
// has its L tokens at full width; inside, all T tokens and its share of the features. `expand` leads in and
// `contract` leads out. On one rank they are plain products.
//
// A returned tensor lies in a buffer of this class, and holds until the next call.
class Projections {
 public:
  Projections(Arena& arena, Collectives& group, const Architecture& architecture, const LocalSizes& sizes,
              const PassSettings& pass);

  // out [T, features] from in [L, W].
  void expand(const Tensor& out, const Tensor& in, const Linear& linear);
  // Returns the gradient of `in`.
  Tensor expand_backward(const Tensor& d_out, const Tensor& in, const Linear& linear);

  // Returns [L, W] from in [T, features].
  Tensor contract(const Tensor& in, const Linear& linear);
  // `d_in` may be `in`.
  void contract_backward(const Tensor& d_in, const StreamGradient& d_out, const Tensor& in, const Linear& linear);

  // All ranks' tokens [T, W] from this rank's [L, W], in the products' dtype.
  Tensor gather(const Tensor& local);
  Tensor gather(const StreamGradient& local) { return gather(local.rounded ? local.rounded : local.values); }
  // Where `gather` would copy `local` to, or nothing if it makes no copy. An op that writes there spares it that.
  Tensor room_to_gather(const Tensor& local) const;
  // A buffer [T, W] for this rank's term of a sum over ranks; `scatter` adds the terms up and returns its [L, W].
  Tensor terms(int64_t tokens) const { return terms_.first_rows(tokens); }
  Tensor scatter(const Tensor& terms);

  // This rank's L tokens, of an array [1, T] or of a mask.
  Tensor own(const Tensor& array) const { return group_.slice_of(array); }
  DropMask own(const DropMask& mask) const { return mask ? DropMask{mask.rate, mask.key, own(mask.tokens)} : mask; }

 private:
  Device& device_;
  Collectives& group_;
  Adapters adapters_;
  Tensor gathered_;
  Tensor terms_;
};

}  // namespace trireme
