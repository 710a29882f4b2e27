#pragma once

#include "model/weight_source.h"
#include "parallel/memory.h"
#include "parallel/placement.h"

namespace trireme {

// A packed unit is kept, sharded and gathered as the words of its rows' records. This expands those of one UnitGroup
// for the matmuls, one at a time, in one buffer.
class Expander {
 public:
  Expander(Arena& arena, const ParameterTable& table, const UnitGroup& group, DType dtype);

  // After the weights have changed.
  void prepare();
  // Valid until the next call.
  Tensor expand(const Unit& unit, const Tensor& words);

 private:
  Device& device_;
  RowFormat format_;
  Tensor levels_;
  Tensor block_levels_;
  Tensor buffer_;
  const Unit* expanded_ = nullptr;
};

// Fills this rank's `shard` of a packed unit, through a host buffer of about `chunk_words`. `holder` has its memory.
void load_packed(const Placement& placement, int unit, const WeightSource& source, Device& holder, const Tensor& shard,
                 int64_t chunk_words);

}  // namespace trireme
