#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "model/weight_source.h"
#include "model/weights.h"
#include "optim/optimizer.h"
#include "parallel/gradient_store.h"
#include "parallel/staging.h"
#include "parallel/weight_store.h"

namespace trireme {

// What outlives an update, per parameter.
enum class Kept { kWeights, kMean, kVariance };

struct KeptPiece {
  Kept kind;
  Piece piece;
  Tensor values;
};

// All that a rank keeps per parameter: weights, and for what trains also gradients, master weights and moments.
// It is the Weights of every layout.
class TrainingState final : public Weights {
 public:
  // `moments` is how many the optimizer keeps, and 0 for a run that does not train. See PassSettings for `chunks_head`.
  TrainingState(const RankMemory& memory, const Placement& placement, const StateDTypes& dtypes, int moments,
                bool chunks_head = false);

  // Reads this rank's shard and no more, through host buffers of kLoadingBytes.
  static constexpr int64_t kLoadingBytes = int64_t{2} << 20;
  // With `only`, it reads just the weights of that site that are not frozen.
  void load(Kept kind, const WeightSource& source, std::optional<Site> only = {});
  // This rank's part of what a checkpoint holds. Over all ranks, each logical element that trains comes once per kind.
  // The moments are undefined until the first step.
  std::vector<KeptPiece> pieces_to_save() const;
  // Where those pieces are.
  Device& home() const { return home_; }

  void prefetch(int unit) override { weights_of(unit).prefetch(unit); }
  Tensor acquire(int unit) override { return weights_of(unit).acquire(unit); }
  void release(int unit) override { weights_of(unit).release(unit); }
  UnitGradients gradients(int unit, Writes writes) override {
    return gradients_[placement_.group_of(unit)].open(unit, writes);
  }
  void reduce(int unit) override { gradients_[placement_.group_of(unit)].reduce(unit); }

  void begin_update(int64_t microbatches, const RandomStream& dither);
  // Completes the gradients, and returns this rank's term of their squared norm. Over all ranks, each logical
  // element counts once.
  double finish_gradients();
  void apply(const OptimizerStep& step, const RandomStream& dither);
  // Waits for the transfers that are still in flight, and for all other work.
  void synchronize();

  // This rank's shards, in device or host memory.
  const Tensor& master(int unit) const { return units_[unit].master; }
  const Tensor& gradient(int unit) const { return gradients_[placement_.group_of(unit)].shard(unit); }

 private:
  struct Shard {
    Tensor master;  // the weight store's own shard, if that is alike
    Tensor mean;
    Tensor variance;

    const Tensor& operator[](Kept kind) const {
      return kind == Kept::kWeights ? master : (kind == Kept::kMean ? mean : variance);
    }
  };

  WeightStore& weights_of(int unit) { return weights_[placement_.group_of(unit)]; }
  template <class Body>
  void write_weights(int unit, const Body& body);
  void clear_padding();
  Device& holder_of(const Tensor& shard) const { return shard.place == Place::kHost ? host_ : device_; }

  // Of the ranks of a stage that hold the same piece, each answers for a part. It is empty for what is frozen.
  Piece owned_part(const Piece& piece) const;

  Device& device_;
  Device& home_;
  Device& host_;
  const Placement& placement_;
  std::deque<WeightStore> weights_;  // for each of the placement's groups
  std::deque<GradientStore> gradients_;
  std::vector<Shard> units_;
  Tensor squares_;
  std::optional<Staging> staging_;  // on the host, for weights that it updates and the device keeps
};

}  // namespace trireme
