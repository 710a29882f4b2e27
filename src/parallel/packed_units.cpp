#include "parallel/packed_units.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace trireme {
namespace {

// Of a tensor-parallel rank's rows [first, first + count).
void read_words(const WeightSource& source, const Parameter& parameter, const Window& window, int64_t first,
                int64_t count, std::span<uint32_t> words) {
  const WeightSource::Block block{window.origin / parameter.cols + first, count, window.origin % parameter.cols,
                                  window.cols};
  if (parameter.format) return source.read_records(parameter, block, words);
  std::vector<float> values(block.cols);
  for (int64_t i = 0; i < count; ++i) {
    source.read(parameter, (block.first_row + i) * parameter.cols + block.first_col, values);
    std::memcpy(&words[i * block.cols], values.data(), values.size() * sizeof(float));
  }
}

}  // namespace

Expander::Expander(Arena& arena, const ParameterTable& table, const UnitGroup& group, DType dtype)
    : device_(arena.device()) {
  int64_t size = 0;
  for (const int unit : group.units) {
    if (!table[unit].is_packed()) continue;
    size = std::max(size, table[unit].expanded_size);
    for (const Parameter& parameter : table[unit].parameters) format_ = parameter.format ? parameter.format : format_;
  }
  if (size == 0) return;
  levels_ = arena.take(Use::kWorkspace, DType::kF32, 1, std::ssize(levels_of(format_)));
  block_levels_ = arena.take(Use::kWorkspace, DType::kF32, 1, std::ssize(block_levels_of(format_)));
  buffer_ = arena.take(Use::kWorkspace, dtype, 1, size);
}

void Expander::prepare() {
  expanded_ = nullptr;
  if (!format_) return;
  device_.upload(levels_, levels_of(format_).data());
  device_.upload(block_levels_, block_levels_of(format_).data());
}

Tensor Expander::expand(const Unit& unit, const Tensor& words) {
  if (std::exchange(expanded_, &unit) == &unit) return buffer_;
  for (const Parameter& parameter : unit.parameters) {
    const Tensor out = buffer_.view(parameter.local_rows, parameter.local_cols, parameter.offset);
    Tensor rows = words.view(parameter.local_rows, parameter.record_words(), parameter.packed_offset);
    if (parameter.format) {
      device_.run(op::Dequantize{out, rows, levels_, format_.block_shift > 0 ? block_levels_ : Tensor{}, format_});
    } else {
      rows.dtype = DType::kF32;
      device_.run(op::Copy{out, rows});
    }
  }
  return buffer_;
}

void load_packed(const Placement& placement, int unit, const WeightSource& source, Device& holder, const Tensor& shard,
                 int64_t chunk_words) {
  const MeshPoint& here = placement.mesh_of(unit).here();
  std::vector<uint32_t> words;
  for (const Parameter& parameter : placement.table()[unit].parameters) {
    expect(parameter.held_size(here.tensor) == parameter.local_rows * parameter.local_cols,
           "a projection has no padding");
    // The shard's part of the parameter's words, which may begin and end inside a row.
    const int64_t each = parameter.record_words();
    const int64_t origin = here.shard * shard.cols - parameter.packed_offset;
    const int64_t end = std::min(parameter.local_rows * each, origin + shard.cols);
    for (int64_t begin = std::max<int64_t>(0, origin); begin < end;) {
      const int64_t row = begin / each;
      const bool is_cut = begin % each > 0;
      const int64_t rows = is_cut ? 1 : std::min(divide_up(end, each) - row, divide_up(chunk_words, each));
      Parameter counted = parameter;
      counted.is_new = is_cut;  // for BaseHasher, the shard that has a row's start answers for it
      words.resize(rows * each);
      read_words(source, counted, parameter.window(here.tensor), row, rows, words);
      const int64_t count = std::min(end, (row + rows) * each) - begin;
      holder.upload(shard.col_range(begin - origin, count), &words[begin % each]);
      begin += count;
    }
  }
}

}  // namespace trireme
