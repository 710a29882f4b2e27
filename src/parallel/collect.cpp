#include "parallel/collect.h"

#include <algorithm>
#include <vector>

namespace trireme {
namespace {

// At least one row of any parameter.
int64_t chunk_elements(const ParameterTable& table) {
  constexpr int64_t kPreferred = 1 << 19;
  int64_t elements = 0;
  for (const Unit& unit : table.units()) {
    for (const Parameter& p : unit.parameters) elements = std::max({elements, p.cols, std::min(p.size(), kPreferred)});
  }
  return elements;
}

}  // namespace

Collector::Collector(Arena& arena, const Placement& placement)
    : device_(arena.device()),
      placement_(placement),
      buffer_(arena.take(Use::kWorkspace, DType::kF32, 1, chunk_elements(placement.table()))) {}

void Collector::collect(const ShardOf& shard_of, const Sink& sink, bool trained_only) const {
  std::vector<float> chunk(buffer_.cols);
  for (int unit = 0; unit < placement_.unit_count(); ++unit) {
    for (const Parameter& parameter : placement_.table()[unit].parameters) {
      if ((trained_only && !parameter.trains) || placement_.table()[unit].is_packed()) continue;
      const int64_t most_rows = buffer_.cols / parameter.cols;
      for (int64_t row = 0; row < parameter.rows; row += most_rows) {
        const auto rows = std::span(chunk).first(std::min(most_rows, parameter.rows - row) * parameter.cols);
        collect_chunk(parameter, row, rows, shard_of);
        if (placement_.mesh().world().rank() == 0) sink(parameter, rows);
      }
    }
  }
}

void Collector::collect_rows(const Parameter& parameter, int64_t first_row, std::span<float> rows,
                             const ShardOf& shard_of) const {
  const int64_t most = buffer_.cols / parameter.cols * parameter.cols;
  for (int64_t done = 0; done < std::ssize(rows); done += most) {
    collect_chunk(parameter, first_row + done / parameter.cols,
                  rows.subspan(done, std::min(most, std::ssize(rows) - done)), shard_of);
  }
}

void Collector::collect_chunk(const Parameter& parameter, int64_t first_row, std::span<float> rows,
                              const ShardOf& shard_of) const {
  const int unit = parameter.unit;
  const Mesh& mesh = placement_.mesh_of(unit);
  const int me = mesh.world().rank();
  std::vector<float> values;
  for (int tensor = 0; tensor < mesh.shape().tensor; tensor += parameter.copies) {
    // The rows, as elements of this tensor-parallel rank's block.
    const int64_t first = (first_row - parameter.window(tensor).origin / parameter.cols) * parameter.local_cols;
    const int64_t last = first + std::ssize(rows) / parameter.cols * parameter.local_cols;
    for (int shard = 0; shard < mesh.shape().shards; ++shard) {
      const int owner = mesh.shape().rank_of({.tensor = tensor, .shard = shard, .stage = placement_.stage_of(unit)});
      if (me != 0 && me != owner) continue;
      const Piece held = placement_.piece(unit, parameter, tensor, shard);
      const int64_t begin = std::max<int64_t>(first - held.window.first, 0);
      const int64_t end = std::min(last - held.window.first, held.size);
      if (begin >= end) continue;

      const Piece piece = held.part(begin, end - begin);
      values.resize(piece.size);
      fetch(unit, piece, owner, shard_of, values);
      piece.window.for_each_run(0, piece.size, [&](int64_t offset, int64_t logical_index, int64_t count) {
        std::copy_n(&values[offset], count, &rows[logical_index - first_row * parameter.cols]);
      });
    }
  }
}

// Brings the piece from its owner into `values` on rank 0.
void Collector::fetch(int unit, const Piece& piece, int owner, const ShardOf& shard_of, std::span<float> values) const {
  Collectives& world = placement_.mesh().world();
  const Tensor buffer = buffer_.col_range(0, piece.size);
  if (world.rank() == owner) {
    const Tensor source = piece.of(shard_of(unit));
    if (source.place == Place::kHost) {
      convert_on_host(values.data(), DType::kF32, source.row(0), source.dtype, piece.size);
      device_.upload(buffer, values.data());
    } else {
      device_.run(op::Copy{buffer, source});
    }
  }
  if (owner != 0) world.wait(world.rank() == 0 ? world.receive(buffer, owner) : world.send(buffer, 0));
  if (world.rank() == 0) device_.download(values.data(), buffer);
}

}  // namespace trireme
