#pragma once

#include <functional>
#include <span>

#include "parallel/memory.h"
#include "parallel/placement.h"

namespace trireme {

// Streams whole, logical tensors to rank 0 from the ranks that hold their pieces, a few rows at a time, so that no
// rank ever holds more than its own part and one chunk.
class Collector {
 public:
  using ShardOf = std::function<Tensor(int unit)>;
  using Sink = std::function<void(const Parameter& parameter, std::span<const float> next_values)>;

  Collector(Arena& arena, const Placement& placement);

  // Host memory that `collect` takes on rank 0.
  int64_t host_bytes() const { return 3 * buffer_.bytes(); }

  // All ranks call this, with their shards of master weights or of gradients. On rank 0, `sink` gets the
  // values of every parameter that is not packed, in the table's order; with `trained_only`, of those that train.
  void collect(const ShardOf& shard_of, const Sink& sink, bool trained_only) const;
  // The same for some whole rows of one parameter, which rank 0 gets in `rows`.
  void collect_rows(const Parameter& parameter, int64_t first_row, std::span<float> rows,
                    const ShardOf& shard_of) const;

 private:
  void collect_chunk(const Parameter& parameter, int64_t first_row, std::span<float> rows,
                     const ShardOf& shard_of) const;
  void fetch(int unit, const Piece& piece, int owner, const ShardOf& shard_of, std::span<float> values) const;

  Device& device_;
  const Placement& placement_;
  Tensor buffer_;
};

}  // namespace trireme
