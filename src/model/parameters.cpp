#include "model/parameters.h"

#include <algorithm>
#include <initializer_list>

namespace trireme {
namespace {

constexpr int64_t kSlotAlignment = 64;  // elements; matrix libraries want aligned operands

class UnitBuilder {
 public:
  struct Part {
    const std::string& name;
    int64_t rows;
  };

  UnitBuilder(std::string prefix, int degree) : prefix_(std::move(prefix)), degree_(degree) {}

  // Stacks the parts into one slot.
  void add(Slot slot, Role role, Split split, std::initializer_list<Part> parts, int64_t cols = 1) {
    Unit::Matrix matrix{.offset = unit_.size, .cols = split == Split::kCols ? cols / degree_ : cols};
    for (const Part& part : parts) {
      const int64_t rows = split == Split::kRows ? divide_up(part.rows, degree_) : part.rows;
      unit_.parameters.push_back({prefix_ + part.name + (role == Role::kBias ? ".bias" : ".weight"), role, split,
                                  part.rows, cols, rows, matrix.cols, matrix.offset + matrix.rows * matrix.cols});
      matrix.rows += rows;
    }
    unit_.size = round_up(matrix.offset + matrix.rows * matrix.cols, kSlotAlignment);
    if (split == Split::kWhole) {
      expect(unit_.whole_size == matrix.offset, "whole parameters come first in their unit");
      unit_.whole_size = unit_.size;
    }
    unit_.slots[static_cast<size_t>(slot)] =
        role == Role::kMatrix ? matrix : Unit::Matrix{matrix.offset, 1, matrix.rows};
  }

  Unit finish() { return std::move(unit_); }

 private:
  std::string prefix_;
  int degree_;
  Unit unit_;
};

Unit block_unit(const Architecture& a, int64_t index, int degree) {
  using enum Role;
  using enum Split;
  const TensorNames& n = a.names;
  const int64_t queries = a.heads * a.head_size;
  const int64_t keys = a.key_heads * a.head_size;

  UnitBuilder unit(n.block + std::to_string(index) + ".", degree);
  unit.add(Slot::kAttentionNorm, kNorm, kWhole, {{n.attention_norm, a.width}});
  unit.add(Slot::kMlpNorm, kNorm, kWhole, {{n.mlp_norm, a.width}});
  if (a.attention_bias) unit.add(Slot::kAttentionOutBias, kBias, kWhole, {{n.attention_out, a.width}});
  if (a.mlp_bias) unit.add(Slot::kDownBias, kBias, kWhole, {{n.down, a.width}});
  if (a.attention_bias) unit.add(Slot::kQkvBias, kBias, kRows, {{n.query, queries}, {n.key, keys}, {n.value, keys}});
  if (a.mlp_bias) unit.add(Slot::kGateUpBias, kBias, kRows, {{n.gate, a.mlp_width}, {n.up, a.mlp_width}});
  unit.add(Slot::kQkv, kMatrix, kRows, {{n.query, queries}, {n.key, keys}, {n.value, keys}}, a.width);
  unit.add(Slot::kAttentionOut, kMatrix, kCols, {{n.attention_out, a.width}}, queries);
  unit.add(Slot::kGateUp, kMatrix, kRows, {{n.gate, a.mlp_width}, {n.up, a.mlp_width}}, a.width);
  unit.add(Slot::kDown, kMatrix, kCols, {{n.down, a.width}}, a.mlp_width);
  return unit.finish();
}

Unit table_unit(const Architecture& a, const std::string& name, int degree) {
  UnitBuilder unit("", degree);
  unit.add(Slot::kTable, Role::kMatrix, Split::kRows, {{name, a.vocabulary}}, a.width);
  return unit.finish();
}

}  // namespace

Window Parameter::window(int tensor_rank) const {
  const int64_t step = split == Split::kRows ? local_rows * cols : (split == Split::kCols ? local_cols : 0);
  return {.origin = tensor_rank * step, .cols = local_cols, .logical_cols = cols};
}

int64_t Parameter::held_size(int tensor_rank) const {
  const int64_t rows_before = split == Split::kRows ? tensor_rank * local_rows : 0;
  return std::clamp<int64_t>(rows - rows_before, 0, local_rows) * local_cols;
}

Tensor Unit::view(const Tensor& flat, Slot slot) const {
  const Matrix& matrix = slots[static_cast<size_t>(slot)];
  return has(slot) && flat ? flat.view(matrix.rows, matrix.cols, matrix.offset) : Tensor{};
}

ParameterTable::ParameterTable(const Architecture& architecture, int tensor_degree)
    : final_norm_(block(architecture.blocks)), head_(architecture.tied_head ? kEmbedding : final_norm_ + 1) {
  units_.push_back(table_unit(architecture, architecture.names.embedding, tensor_degree));
  for (int64_t i = 0; i < architecture.blocks; ++i) units_.push_back(block_unit(architecture, i, tensor_degree));
  UnitBuilder norm("", tensor_degree);
  norm.add(Slot::kFinalNorm, Role::kNorm, Split::kWhole, {{architecture.names.final_norm, architecture.width}});
  units_.push_back(norm.finish());
  if (!architecture.tied_head) units_.push_back(table_unit(architecture, architecture.names.head, tensor_degree));
  for (int unit = 0; unit < std::ssize(units_); ++unit) {
    for (Parameter& parameter : units_[unit].parameters) parameter.unit = unit;
  }
}

int64_t ParameterTable::parameter_count() const {
  int64_t count = 0;
  for (const Unit& unit : units_) {
    for (const Parameter& parameter : unit.parameters) count += parameter.size();
  }
  return count;
}

}  // namespace trireme
