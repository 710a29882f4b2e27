#pragma once

#include <array>
#include <optional>
#include <vector>

#include "parallel/memory.h"
#include "parallel/packed_units.h"
#include "parallel/placement.h"

namespace trireme {

// The weights that the matmuls read, of one UnitGroup. They are resident, or else (ZeRO 3, or offload of all) kept as
// shards and brought into one of three gather buffers when needed: two that the blocks take in turn, and one for the
// embedding or head. Frozen units have three of their own, and packed ones two. A buffer is filled from
// Stream::kToDevice, beside the matmuls.
class WeightStore {
 public:
  WeightStore(const RankMemory& memory, const Placement& placement, const UnitGroup& group, DType dtype);

  // Before it is first used, and after new weights have been loaded.
  void prepare() { expander_.prepare(); }

  // As in Weights.
  void prefetch(int unit);
  Tensor acquire(int unit);
  void release(int unit);

  // This rank's shard, in device or host memory. Write it between `wait_for_gathers` and `all_gather`.
  const Tensor& shard(int unit) const { return units_[unit].shard; }
  // Has later work wait for all transfers, and forgets what the buffers hold.
  void wait_for_gathers();
  // Starts passing the shard to the ranks that keep the whole unit, from the stream that wrote it.
  void all_gather(int unit);

 private:
  struct Stored {
    Tensor whole;  // if resident
    Tensor shard;
    Event written{};                  // this rank's part of the whole
    std::optional<Request> arriving;  // the others'
  };

  struct GatherBuffer {
    Tensor memory;
    int unit = -1;
    bool held = false;
    int64_t last_use = 0;
  };

  std::span<GatherBuffer> buffers_for(int unit);
  Tensor whole_in(const GatherBuffer& buffer) const;
  GatherBuffer* fetch(int unit);
  void start_arrival(int unit, const Tensor& whole);
  void finish_arrival(int unit);

  Device& device_;
  const Placement& placement_;
  const UnitGroup& group_;
  Collectives& ranks_;  // that hold the shards
  std::vector<Stored> units_;
  std::array<GatherBuffer, 8> buffers_;  // of each three, the last is for tables
  Expander expander_;
  Event computed_;
  int64_t uses_ = 0;
};

}  // namespace trireme
