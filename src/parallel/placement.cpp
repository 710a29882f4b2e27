#include "parallel/placement.h"

#include <algorithm>

namespace trireme {
namespace {

Piece block_of(const Parameter& parameter, int tensor_rank) {
  return {&parameter, parameter.offset, parameter.held_size(tensor_rank), parameter.window(tensor_rank)};
}

}  // namespace

Placement::Placement(const Architecture& architecture, const Layout& layout, const Mesh& mesh)
    : layout_(layout),
      mesh_(mesh),
      table_(architecture, layout.tensor, layout.expert),
      stage_of_layer_(table_.layer_count(), layout.pipeline - 1),
      pieces_(unit_count()) {
  const MeshPoint& here = mesh.here();
  stage_of_layer_[ParameterTable::kEmbedding] = stage_of_layer_[ParameterTable::kInputs] = 0;
  int stage = 0;
  for (const BlockRange& range : split_blocks(architecture, layout)) {
    std::fill_n(stage_of_layer_.begin() + ParameterTable::block(range.first), range.count, stage);
    if (stage == here.stage) ranges_.push_back(range);
    stage = (stage + 1) % layout.pipeline;
  }

  groups_.push_back({mesh});
  if (architecture.experts() > 0) groups_.push_back({mesh.experts()});
  for (int unit = 0; unit < unit_count(); ++unit) {
    if (uses(unit) == 0) continue;
    UnitGroup& group = groups_[group_of(unit)];
    units_.push_back(unit);
    group.units.push_back(unit);
    if (table_[unit].trains) {
      trained_units_.push_back(unit);
      group.trained_units.push_back(unit);
    }
    if (table_[unit].is_packed()) continue;
    for (const Parameter& parameter : table_[unit].parameters) {
      const Piece mine = piece(unit, parameter, group.mesh.here().tensor, group.mesh.here().shard);
      if (mine.size > 0) pieces_[unit].push_back(mine);
    }
  }
}

bool Placement::tied_across_stages(int unit) const {
  return table_[unit].layer == ParameterTable::kEmbedding && table_.head() == ParameterTable::kEmbedding &&
         layout_.pipeline > 1;
}

int Placement::uses(int unit) const {
  const int layer = table_[unit].layer;
  const bool as_tied_head = layer == ParameterTable::kEmbedding && layer == table_.head() && has_head();
  return (stage_of(unit) == mesh_.here().stage ? 1 : 0) + (as_tied_head ? 1 : 0);
}

int64_t Placement::shard_size(int unit) const {
  constexpr int64_t kAlignment = 64;
  return round_up(divide_up(table_[unit].size, mesh_of(unit).shape().shards), kAlignment);
}

int64_t Placement::staging_size() const {
  constexpr int64_t kMost = int64_t{1} << 22;
  constexpr int64_t kChunks = 4;  // of the largest shard, so that a small model's copies overlap too
  int64_t largest_shard = 0;
  for (int unit = 0; unit < unit_count(); ++unit) {
    if (table_[unit].trains) largest_shard = std::max(largest_shard, shard_size(unit));
  }
  return std::min(kMost, largest_shard / kChunks);
}

Piece Placement::whole_piece(const Parameter& parameter) const {
  return block_of(parameter, mesh_of(parameter.unit).here().tensor);
}

Piece Placement::piece(int unit, const Parameter& parameter, int tensor_rank, int shard) const {
  return block_of(parameter, tensor_rank).within(shard * shard_size(unit), shard_size(unit));
}

}  // namespace trireme
