#include "model/layer_builder.h"

#include <algorithm>

#include "model/selection.h"

namespace trireme {
namespace {

constexpr int64_t kMatrixAlignment = 64;  // elements; matrix libraries want aligned operands

}  // namespace

void LayerBuilder::add_column_parallel(const Parts& parts, bool with_bias) {
  add_projection(parts, Split::kRows, architecture_.width, with_bias);
}

void LayerBuilder::add_row_parallel(const std::string& module, int64_t inputs, bool with_bias) {
  add_projection({{module, architecture_.width}}, Split::kCols, inputs, with_bias);
}

void LayerBuilder::add_norm(const NormSpec& norm, int64_t size, Site site) {
  add({{norm.module, size}}, {Kind::kWeight, Role::kNorm, Split::kWhole, 1, site})[0].initial_value =
      1 - norm.weight_offset;
  if (norm.bias) add_bias({{norm.module, size}}, Split::kWhole, site);
}

void LayerBuilder::add_table(const std::string& module) {
  const Architecture& a = architecture_;
  const Parameter table =
      add({{module, a.vocabulary}}, {Kind::kWeight, Role::kMatrix, Split::kRows, a.width, Site::kTable})[0];
  // A table that a pattern names is frozen or trained whole.
  if (a.lora.tokens.empty() || table.trains || is_frozen_by(table.name, a.frozen).has_value()) return;
  const Parts rows = {{.module = module, .rows = std::ssize(a.lora.tokens), .is_new = true}};
  add(rows, {Kind::kTokenRows, Role::kMatrix, Split::kWhole, a.width, Site::kTable})[0].token_ids = a.lora.tokens;
}

void LayerBuilder::add_matrix(const Parts& parts, Site site) {
  add(parts, {Kind::kWeight, Role::kMatrix, Split::kWhole, architecture_.width, site});
}

void LayerBuilder::add_bias(const Parts& parts, Split split, Site site) {
  add(parts, {Kind::kBias, Role::kBias, split, 1, site});
}

void LayerBuilder::add_projection(const Parts& parts, Split split, int64_t inputs, bool with_bias) {
  const Site site = split == Split::kCols ? Site::kBranchEnd : Site::kOther;
  if (with_bias) add_bias(parts, split == Split::kRows ? Split::kRows : Split::kWhole, site);
  for (Parameter& part : add(parts, {Kind::kWeight, Role::kMatrix, split, inputs, site}))
    part.stored.transposed = architecture_.names.transposed;
  if (architecture_.lora) add_adapters(parts, split, inputs);
}

// A is split as the projection's inputs are, and B as its outputs.
void LayerBuilder::add_adapters(const Parts& parts, Split split, int64_t inputs) {
  const int64_t rank = architecture_.lora.rank;
  const size_t module = module_named(parts[0].module);
  std::vector<Module::Adapted>& adapted = layer_.modules[module].adapted;
  Parts in;
  Parts out;
  int64_t first_output = 0;
  int64_t first_row = 0;
  for (const Part& part : parts) {
    const int64_t count = split == Split::kRows ? part.rows * part.copies / degree_ : part.rows;
    if (gets_adapter(part.module)) {
      if (in.empty() || in.back().module != part.module) {
        in.push_back({.module = part.module, .rows = rank, .is_new = true});
        adapted.push_back({first_output, 0, first_row});
      }
      out.emplace_back(part).is_new = true;
      adapted.back().count += count;
      first_row += count;
    }
    first_output += count;
  }
  if (in.empty()) return;
  add(module, in, {Kind::kAdapterIn, Role::kMatrix, split == Split::kCols ? split : Split::kWhole, inputs});
  add(module, out, {Kind::kAdapterOut, Role::kMatrix, split == Split::kRows ? split : Split::kWhole, rank});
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

size_t LayerBuilder::module_named(const std::string& name) {
  const auto index =
      static_cast<size_t>(std::ranges::find(layer_.modules, name, &Module::name) - layer_.modules.begin());
  if (index == layer_.modules.size()) layer_.modules.push_back({name});
  return index;
}

std::vector<Parameter>& LayerBuilder::add(size_t module, const Parts& parts, const Form& form) {
  const bool fused = parts.size() > 1 && parts[0].module == parts[1].module;
  int64_t all_rows = 0;
  for (const Part& part : parts) all_rows += part.rows;

  std::vector<Parameter>& stack = stacks_.emplace_back(Stack{module}).parameters;
  int64_t first_row = 0;
  for (const Part& part : parts) {
    const std::string name = part.module + ending_of(form.kind);
    Parameter parameter{
        .name = fused ? name + '#' + std::string(part.label) : name,
        .role = form.role,
        .split = form.split,
        .rows = part.rows,
        .cols = form.cols,
        .local_rows = form.split == Split::kRows ? divide_up(part.rows * part.copies, degree_) : part.rows,
        .local_cols = form.split == Split::kCols ? form.cols / degree_ : form.cols,
        .copies = form.split == Split::kWhole ? degree_ : part.copies,
        .module = part.module,
        .site = form.site,
        .kind = form.kind,
        .stored = {name, fused ? first_row : 0, fused ? all_rows : part.rows},
        .is_new = part.is_new};
    parameter.trains = trains(parameter);
    stack.push_back(std::move(parameter));
    first_row += part.rows;
  }
  return stack;
}

void LayerBuilder::place(Stack& stack, int number, Unit& unit) {
  const Parameter& first = stack.parameters[0];
  Module::Matrix& matrix = layer_.modules[stack.module].matrices[static_cast<size_t>(first.kind)];
  matrix = {.offset = unit.size, .cols = first.local_cols, .trains = unit.trains};
  for (Parameter& parameter : stack.parameters) {
    parameter.unit = number;
    parameter.offset = matrix.offset + matrix.rows * matrix.cols;
    matrix.rows += parameter.local_rows;
    unit.parameters.push_back(parameter);
  }
  const int64_t rows = first.has_a_row_per_token() ? round_up(matrix.rows, kVocabularyMultiple) : matrix.rows;
  unit.size = round_up(matrix.offset + rows * matrix.cols, kMatrixAlignment);
  unit.is_table = first.site == Site::kTable;
  if (first.split == Split::kWhole) unit.whole_size = unit.size;
  if (first.role != Role::kMatrix) std::swap(matrix.rows, matrix.cols);
}

void LayerBuilder::finish(std::vector<Layer>& layers, std::vector<Unit>& units) {
  std::stable_partition(stacks_.begin(), stacks_.end(),
                        [](const Stack& stack) { return stack.parameters[0].split == Split::kWhole; });
  for (const bool trained : {false, true}) {
    const auto number = static_cast<int>(units.size());
    Unit unit{.layer = static_cast<int>(layers.size()), .trains = trained};
    for (Stack& stack : stacks_) {
      if (std::ranges::any_of(stack.parameters, &Parameter::trains) == trained) place(stack, number, unit);
    }
    if (unit.size == 0) continue;
    (trained ? layer_.trained_unit : layer_.frozen_unit) = number;
    units.push_back(std::move(unit));
  }
  layers.push_back(std::move(layer_));
}

}  // namespace trireme
