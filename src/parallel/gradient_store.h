#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/random.h"
#include "model/weights.h"
#include "parallel/memory.h"
#include "parallel/placement.h"
#include "parallel/staging.h"

namespace trireme {

// Sums the gradients of a UnitGroup over microbatches and ranks, while the backward pass goes on.
//
// Under ZeRO 0 and 1 a rank keeps whole sums and reduces them once, as their last microbatch ends. Under ZeRO 2
// and 3, or with offload, it keeps only its shard and reduces every microbatch. Unless the sums are whole and fp32,
// the model writes into a gradient bucket, which is emptied while the next unit is at work.
//
// With bf16 sums and matmuls, a bucket is bf16 too. A microbatch's gradient is rounded to nearest once, as the matmul
// overwrites the bucket, and stochastically where it joins the sum: 8 bytes of traffic a parameter. Under tensor
// parallelism a row-parallel weight's comes in stripes, and is rounded after each.
//
// All that follows `reduce` runs on Stream::kToHost, offloaded or not, so the matmuls wait only for a bucket.
class GradientStore {
 public:
  // See PassSettings for `chunks_head`.
  GradientStore(const RankMemory& memory, const Placement& placement, const UnitGroup& group, const StateDTypes& dtypes,
                bool chunks_head);

  // `dither` is for bf16 sums.
  void begin(int64_t microbatches, const RandomStream& dither);
  // As in Weights.
  UnitGradients open(int unit, Writes writes);
  void reduce(int unit);
  // After this, the optimizer's device finds the gradient of the whole update in every shard.
  void finish();

  // In the memory of the optimizer's device.
  const Tensor& shard(int unit) const { return units_[unit].shard; }

 private:
  struct Bucket {
    Tensor buffer;
    Event emptied{};
  };

  struct Sum {
    Tensor whole;  // if kept
    Tensor shard;
    Bucket open_bucket;  // has no buffer if the model adds to `whole` itself
    int64_t terms = 0;
    Request across_replicas;
    Event on_host{};  // if offloaded
  };

  // The unit that was reduced last, if something is left to do for it.
  struct Leaving {
    int unit = -1;
    Bucket bucket;  // unless it is emptied already
    Request across_shards;
  };

  bool complete(int unit) const { return units_[unit].terms == microbatches_ * placement_.uses(unit); }
  int ending_unit() const;  // -1 if it is frozen
  DType bucket_dtype(int unit) const;
  void take_buckets(Arena& arena);
  Bucket take_turn(int unit);
  void clear_all_but_matrices(int unit, const Tensor& bucket);
  void finish_previous();
  void add(int unit, int64_t first, const Tensor& sum, const Tensor& bucket);
  void add_on_host(int unit, const Tensor& bucket);
  void sum_now(Collectives& group, const Tensor& part);
  void sum_over_copies(const Tensor& part, int copies);

  Device& device_;
  const Placement& placement_;
  const std::vector<int>& trained_units_;
  const Mesh& mesh_;
  bool keeps_whole_;
  bool uses_buckets_;
  bool narrow_buckets_;
  bool chunks_head_;
  std::vector<Sum> units_;
  std::array<Bucket, 3> buckets_;   // the last is for tables
  std::optional<Staging> staging_;  // on the device, for offloaded sums
  Tensor all_ranks_terms_;          // [tensor degree, chunk], if some but not all of those ranks hold the same block
  Event computed_;
  Event all_reduced_;

  int turn_ = 0;  // of the first two buckets
  Leaving leaving_;
  int64_t microbatches_ = 0;
  RandomStream dither_{0, ""};
};

}  // namespace trireme
