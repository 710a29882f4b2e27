#include "model/layer_builder.h"

#include <algorithm>

#include "model/selection.h"

namespace trireme {
namespace {

constexpr int64_t kSlotAlignment = 64;  // elements; matrix libraries want aligned operands

}  // namespace

void LayerBuilder::add_matrix(Slot slot, Split split, const Parts& parts, int64_t cols) {
  add(slot, Kind::kWeight, Role::kMatrix, split, parts, cols);
}

void LayerBuilder::add_table(const std::string& module) {
  const Architecture& a = architecture_;
  const Parameter table =
      add(Slot::kTable, Kind::kWeight, Role::kMatrix, Split::kRows, {{module, a.vocabulary}}, a.width)[0];
  // A table that a pattern names is frozen or trained whole.
  if (a.lora.tokens.empty() || table.trains || is_frozen_by(table.name, a.frozen).has_value()) return;
  const Parts rows = {{module, std::ssize(a.lora.tokens), /*is_new=*/true}};
  add(Slot::kTable, Kind::kTokenRows, Role::kMatrix, Split::kWhole, rows, a.width)[0].token_ids = a.lora.tokens;
}

void LayerBuilder::add_bias(Slot slot, Split split, const Parts& parts) {
  add(slot, Kind::kBias, Role::kBias, split, parts, 1);
}

void LayerBuilder::add_norm(Slot slot, const std::string& module, int64_t size) {
  add(slot, Kind::kWeight, Role::kNorm, Split::kWhole, {{module, size}}, 1);
  if (architecture_.bias.norm) add_bias(slot, Split::kWhole, {{module, size}});
}

void LayerBuilder::add_projection(Slot slot, Split split, const Parts& parts, int64_t inputs, bool with_bias) {
  if (with_bias) add_bias(slot, split == Split::kRows ? Split::kRows : Split::kWhole, parts);
  for (Parameter& part : add(slot, Kind::kWeight, Role::kMatrix, split, parts, inputs))
    part.stored.transposed = architecture_.names.transposed;
  if (architecture_.lora) add_adapters(slot, split, parts, inputs);
}

// A is split as the projection's inputs are, and B as its outputs.
void LayerBuilder::add_adapters(Slot slot, Split split, const Parts& parts, int64_t inputs) {
  const int64_t rank = architecture_.lora.rank;
  std::vector<Layer::Adapted>& adapted = layer_.modules[static_cast<size_t>(slot)].adapted;
  Parts in;
  Parts out;
  int64_t first_output = 0;
  int64_t first_row = 0;
  for (const Part& part : parts) {
    const int64_t count = split == Split::kRows ? part.rows / degree_ : part.rows;
    if (gets_adapter(part.module)) {
      if (in.empty() || in.back().module != part.module) {
        in.push_back({part.module, rank, true});
        adapted.push_back({first_output, 0, first_row});
      }
      out.push_back({part.module, part.rows, true});
      adapted.back().count += count;
      first_row += count;
    }
    first_output += count;
  }
  if (in.empty()) return;
  add(slot, Kind::kAdapterIn, Role::kMatrix, split == Split::kCols ? split : Split::kWhole, in, inputs);
  add(slot, Kind::kAdapterOut, Role::kMatrix, split == Split::kRows ? split : Split::kWhole, out, rank);
}

bool LayerBuilder::gets_adapter(const std::string& module) const {
  const std::vector<std::string>& targets = architecture_.lora.targets;
  const auto names_it = [&](const std::string& target) { return is_target(module, target); };
  return (targets.empty() || std::ranges::any_of(targets, names_it)) &&
         !is_frozen_by(module + ending_of(Kind::kWeight), architecture_.frozen).value_or(false);
}

bool LayerBuilder::trains(const Parameter& parameter) const {
  if (parameter.is_adapter()) return true;
  const bool has_new_values = parameter.is_new || (architecture_.has_new_tokens && parameter.has_a_row_per_token());
  return !is_frozen_by(parameter.stored.name, architecture_.frozen).value_or(architecture_.lora && !has_new_values);
}

LayerBuilder::Stack& LayerBuilder::add(Slot slot, Kind kind, Role role, Split split, const Parts& parts, int64_t cols) {
  const bool fused = parts.size() > 1 && parts[0].module == parts[1].module;
  int64_t all_rows = 0;
  for (const Part& part : parts) all_rows += part.rows;

  Stack& stack = stacks_.emplace_back();
  int64_t first_row = 0;
  for (const Part& part : parts) {
    const std::string name = part.module + ending_of(kind);
    Parameter parameter{.name = fused ? name + '#' + "qkv"[stack.size()] : name,
                        .role = role,
                        .split = split,
                        .rows = part.rows,
                        .cols = cols,
                        .local_rows = split == Split::kRows ? divide_up(part.rows, degree_) : part.rows,
                        .local_cols = split == Split::kCols ? cols / degree_ : cols,
                        .module = part.module,
                        .slot = slot,
                        .kind = kind,
                        .stored = {name, fused ? first_row : 0, fused ? all_rows : part.rows},
                        .is_new = part.is_new};
    parameter.trains = trains(parameter);
    stack.push_back(std::move(parameter));
    first_row += part.rows;
  }
  return stack;
}

void LayerBuilder::place(Stack& stack, int number, Unit& unit) {
  const Slot slot = stack[0].slot;
  Layer::Matrix& matrix = layer_.modules[static_cast<size_t>(slot)].matrices[static_cast<size_t>(stack[0].kind)];
  matrix = {.offset = unit.size, .cols = stack[0].local_cols, .trains = unit.trains};
  for (Parameter& parameter : stack) {
    parameter.unit = number;
    parameter.offset = matrix.offset + matrix.rows * matrix.cols;
    matrix.rows += parameter.local_rows;
    unit.parameters.push_back(parameter);
  }
  const int64_t rows = stack[0].has_a_row_per_token() ? round_up(matrix.rows, kVocabularyMultiple) : matrix.rows;
  unit.size = round_up(matrix.offset + rows * matrix.cols, kSlotAlignment);
  unit.is_table = slot == Slot::kTable;
  if (stack[0].split == Split::kWhole) unit.whole_size = unit.size;
  if (stack[0].role != Role::kMatrix) std::swap(matrix.rows, matrix.cols);
}

void LayerBuilder::finish(std::vector<Layer>& layers, std::vector<Unit>& units) {
  std::stable_partition(stacks_.begin(), stacks_.end(),
                        [](const Stack& stack) { return stack[0].split == Split::kWhole; });
  for (const bool trained : {false, true}) {
    const auto number = static_cast<int>(units.size());
    Unit unit{.layer = static_cast<int>(layers.size()), .trains = trained};
    for (Stack& stack : stacks_) {
      if (std::ranges::any_of(stack, &Parameter::trains) == trained) place(stack, number, unit);
    }
    if (unit.size == 0) continue;
    (trained ? layer_.trained_unit : layer_.frozen_unit) = number;
    units.push_back(std::move(unit));
  }
  layers.push_back(std::move(layer_));
}

}  // namespace trireme
