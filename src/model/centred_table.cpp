#include "model/centred_table.h"

#include <algorithm>

#include "model/buffers.h"
#include "model/open_layer.h"

namespace trireme {

CentredTable::CentredTable(Arena& arena, Buffers& buffers, const CentringSpec& spec, const Module& table)
    : device_(arena.device()), table_(table) {
  const int64_t ids = table[Kind::kWeight].rows;
  const int64_t rows = round_up(ids, kVocabularyMultiple);
  share_ = 1 / static_cast<float>(ids - std::ssize(spec.zeroed_ids));
  kept_ = buffers.constant(spec, 1, rows, [&spec, ids, rows] {
    std::vector<float> kept(rows);
    std::fill_n(kept.begin(), ids, 1);
    for (const int32_t id : spec.zeroed_ids) kept[id] = 0;
    return kept;
  });
  centred_ = arena.take(Use::kWorkspace, DType::kF32, rows, table[Kind::kWeight].cols);
  sum_ = arena.take(Use::kWorkspace, DType::kF32, 1, centred_.cols);
}

void CentredTable::centre(const Tensor& in) const {
  device_.run(op::WeightedActivation{{centred_, in, op::Function::kIdentity}, {kept_}});
  device_.run(op::Zero{sum_});
  device_.run(op::SumRows{sum_, centred_});
  device_.run(
      op::Matmul{.out = centred_, .a = kept_.view(kept_.cols, 1), .b = sum_, .accumulate = true, .scale = -share_});
}

Tensor CentredTable::forward(const OpenLayer& layer) const {
  centre(layer.padded_weight(table_));
  return centred_;
}

void CentredTable::backward(const OpenLayer& layer) const {
  centre(centred_);
  const Tensor d_table = layer.padded_gradient(table_);
  device_.run(layer.accumulates() ? Op(op::Add{d_table, d_table, centred_}) : Op(op::Copy{d_table, centred_}));
}

UnitTable::UnitTable(Arena& arena, Buffers& buffers, const CentringSpec& spec, const Module& table, DType dtype,
                     bool trains)
    : device_(arena.device()),
      centred_(arena, buffers, spec, table),
      norm_(FixedNorm::to_unit_length(buffers, centred_.room().cols)),
      rows_(arena.take(Use::kWorkspace, dtype, centred_.room().rows, centred_.room().cols)),
      inverse_rms_(arena.take(Use::kWorkspace, DType::kF32, rows_.rows, 1)),
      gradient_(arena.take(Use::kWorkspace, DType::kF32, trains ? rows_.rows : 0, rows_.cols)) {}

Tensor UnitTable::forward(const OpenLayer& layer) const {
  device_.run(norm_.forward(rows_, inverse_rms_, centred_.forward(layer)));
  return rows_;
}

void UnitTable::backward(const OpenLayer& layer) const {
  device_.run(FixedNorm::backward(norm_.forward(rows_, inverse_rms_, centred_.room()), gradient_));
  device_.run(op::Copy{centred_.room(), gradient_});
  centred_.backward(layer);
}

}  // namespace trireme
