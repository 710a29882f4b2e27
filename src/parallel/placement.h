#pragma once

#include <algorithm>
#include <vector>

#include "base/random.h"
#include "device/segments.h"
#include "model/parameters.h"
#include "parallel/layout.h"

namespace trireme {

// The part of one parameter that lies in one shard of its unit.
struct Piece {
  const Parameter* parameter = nullptr;
  int64_t offset = 0;  // in the shard
  int64_t size = 0;
  Window window;

  Tensor of(const Tensor& shard) const { return shard.col_range(offset, size); }
  // The elements [first, first + count) of this piece.
  Piece part(int64_t first, int64_t count) const { return {parameter, offset + first, count, window.from(first)}; }
  // What it has of the shard's elements [first, first + count), with an offset that counts from `first`.
  Piece within(int64_t first, int64_t count) const {
    const int64_t begin = std::max(offset, first);
    return {parameter, begin - first, std::max<int64_t>(0, std::min(offset + size, first + count) - begin),
            window.from(begin - offset)};
  }
  // With the dither of a stream of random numbers, which has a branch for each parameter.
  Segment segment(const RandomStream& dither, uint64_t draw) const {
    return {offset, size, {static_cast<uint32_t>(dither.fork(parameter->name).bits(draw)), window}};
  }
};

// Those of a stage's units that are spread over one mesh, in the order of their first use.
struct UnitGroup {
  const Mesh& mesh;
  std::vector<int> units;
  std::vector<int> trained_units;
};

// Who holds what. A stage holds the units of its blocks; each unit's flat buffer is padded and cut into equal
// shards, one per rank of a shard group, with no regard for where parameters begin. The weights' padding is zeros,
// which the head reads; other padding is unspecified.
class Placement {
 public:
  Placement(const Architecture& architecture, const Layout& layout, const Mesh& mesh);

  const Layout& layout() const { return layout_; }
  const Mesh& mesh() const { return mesh_; }
  const Mesh& mesh_of(int unit) const { return table_[unit].has_experts ? mesh_.experts() : mesh_; }
  const ParameterTable& table() const { return table_; }
  int unit_count() const { return static_cast<int>(table_.units().size()); }

  // This stage's ranges of blocks, and its units in the order of their first use.
  const std::vector<BlockRange>& ranges() const { return ranges_; }
  const std::vector<int>& units() const { return units_; }
  const std::vector<int>& trained_units() const { return trained_units_; }
  // The same units: all but those of experts, and then those, if there are any.
  const std::vector<UnitGroup>& groups() const { return groups_; }
  size_t group_of(int unit) const { return table_[unit].has_experts ? 1 : 0; }
  bool has_head() const { return mesh_.here().stage == layout_.pipeline - 1; }

  // The stage that owns the unit. The last stage has a copy of a tied embedding.
  int stage_of(int unit) const { return stage_of_layer_[table_[unit].layer]; }
  bool tied_across_stages(int unit) const;
  // How often one microbatch adds to the unit's gradients on this rank.
  int uses(int unit) const;

  int64_t shard_size(int unit) const;
  int64_t padded_size(int unit) const { return shard_size(unit) * mesh_of(unit).shape().shards; }

  // Elements in a buffer through which what trains crosses between host and device. All ranks have the same.
  int64_t staging_size() const;

  // This tensor-parallel rank's part of the parameter, in the whole unit.
  Piece whole_piece(const Parameter& parameter) const;
  // Empty if the shard has none of the parameter.
  Piece piece(int unit, const Parameter& parameter, int tensor_rank, int shard) const;
  // This rank's, without the empty ones. A packed unit has none.
  const std::vector<Piece>& pieces(int unit) const { return pieces_[unit]; }

 private:
  Layout layout_;
  const Mesh& mesh_;
  ParameterTable table_;
  std::vector<BlockRange> ranges_;
  std::vector<int> stage_of_layer_;
  std::vector<int> units_;
  std::vector<int> trained_units_;
  std::vector<UnitGroup> groups_;
  std::vector<std::vector<Piece>> pieces_;
};

}  // namespace trireme
