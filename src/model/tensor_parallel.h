#pragma once

#include "base/threads.h"
#include "comm/collectives.h"
#include "device/arena.h"
#include "model/pass_settings.h"

namespace trireme {

// The gradient of the residual stream [L, W].
struct StreamGradient {
  Tensor values;   // fp32
  Tensor rounded;  // the same in the matmuls' dtype, if a norm's backward pass has just left it where they read it

  const Tensor& for_matmuls() const { return rounded ? rounded : values; }
};

// Every `count`-th token, from the `index`-th on. The ranks' parts of a stripe, one after the other, are the stripe of
// all tokens, which is a matrix with a longer stride. So one transfer and one matmul serve a stripe, and the next
// stripe's transfer can run beside that matmul.
struct Stripe {
  int64_t index = 0;
  int64_t count = 1;

  Tensor of(const Tensor& t) const {
    if (count == 1) return t;
    return {t.row_range(index, 1).address, t.dtype, t.place, t.rows / count, t.cols, t.stride * count};
  }
};

// The transfers of tensor parallelism, with sequence parallelism. On the residual stream a rank has its L tokens at
// full width; inside a sublayer, all T tokens and its share of the features. On one rank nothing is transferred.
//
// A returned tensor lies in a buffer of this class, and holds until the next call.
class TensorParallel {
 public:
  TensorParallel(Arena& arena, Collectives& group, int64_t width, const PassSettings& settings);

  Collectives& group() const { return group_; }
  int degree() const { return group_.size(); }
  int rank() const { return group_.rank(); }

  // All ranks' tokens [T, W] from this rank's [L, W], in the matmuls' dtype.
  Tensor gather(const Tensor& local);
  Tensor gather(const StreamGradient& local) { return gather(local.for_matmuls()); }
  // The same, without waiting for the transfer.
  std::pair<Tensor, Request> start_gather(const Tensor& local);
  // Where `gather` would copy `local` to, or nothing if it makes no copy. An op that writes there spares it that.
  Tensor room_to_gather(const Tensor& local) const;
  // A buffer [T, W] for this rank's term of a sum over ranks; `scatter` adds the terms up and returns its [L, W].
  Tensor terms(int64_t tokens) const { return terms_.first_rows(tokens); }
  Tensor scatter(const Tensor& terms);

  // `gather` and `scatter` a stripe at a time, so that all but one stripe's transfers hide behind matmuls. The body
  // reads the stripe's gathered rows, or writes its terms. Unless `may_cut`, one stripe has all tokens.
  using StripeBody = Callback<Stripe, const Tensor&>;
  void gather_stripes(const Tensor& local, bool may_cut, StripeBody body);
  Tensor scatter_stripes(int64_t tokens, bool may_cut, StripeBody body);

  // This rank's L tokens, of an array [1, T] or of a mask.
  Tensor own(const Tensor& array) const { return group_.slice_of(array); }
  DropMask own(const DropMask& mask) const { return mask ? DropMask{mask.rate, mask.key, own(mask.tokens)} : mask; }

 private:
  static constexpr int64_t kMostStripes = 4;

  int64_t count_stripes(int64_t tokens) const;

  Device& device_;
  Collectives& group_;
  int64_t stripe_tokens_;
  Tensor gathered_;
  Tensor terms_;
};

}  // namespace trireme
