#pragma once

#include <array>
#include <vector>

#include "base/random.h"
#include "parallel/memory.h"
#include "parallel/placement.h"

namespace trireme {

// Sums the gradients of the units that train over microbatches and ranks, while the backward pass goes on.
//
// Under ZeRO 0 and 1 a rank keeps whole sums and reduces them once, as their last microbatch ends. Under ZeRO 2
// and 3, or with offload, it keeps only its shard and reduces every microbatch. Unless the sums are whole and fp32,
// the model writes into a bay, as WeightStore has them, which is emptied while the next unit is at work.
class GradientStore {
 public:
  GradientStore(const RankMemory& memory, const Placement& placement, DType dtype);

  // `dither` is for bf16 sums.
  void begin(int64_t microbatches, const RandomStream& dither);
  // As in Weights.
  Tensor open(int unit);
  void hand_over(int unit);
  // After this, every shard holds the gradient of the whole update.
  void finish();

  // In the memory of the optimizer's device.
  const Tensor& shard(int unit) const { return units_[unit].shard; }

 private:
  struct Sum {
    Tensor whole;  // if kept
    Tensor shard;
    Tensor open_bay;
    int64_t handed_over = 0;
    Request across_replicas;
  };

  // The unit that was handed over last.
  struct Leaving {
    int unit = -1;
    Tensor bay;
    Request across_shards;
  };

  bool complete(int unit) const { return units_[unit].handed_over == microbatches_ * placement_.uses(unit); }
  void settle();
  void add(int unit, int shard, const Tensor& sum, const Tensor& values);
  void sum_now(Collectives& group, const Tensor& part);

  Device& device_;
  Device& home_;
  const Placement& placement_;
  const Mesh& mesh_;
  bool keeps_whole_;
  bool uses_bays_;
  std::vector<Sum> units_;
  std::array<Tensor, 3> bays_;  // the last is for tables
  Tensor staging_;              // host side of offload

  Leaving leaving_;
  int64_t microbatches_ = 0;
  RandomStream dither_{0, ""};
};

}  // namespace trireme
