#include "model/layer_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "model/expert_files.h"
#include "model/selection.h"

namespace trireme {
namespace {

constexpr int64_t kMatrixAlignment = 64;  // elements; matrix libraries want aligned operands

// Where files have the i-th of a stack's parts.
Parameter::Stored stored_place(const LayerBuilder::Parts& parts, size_t i, std::string name, int64_t cols,
                               bool is_matrix) {
  const LayerBuilder::Part& own = parts[i];
  const int64_t groups = std::max<int64_t>(1, own.groups);
  int64_t all_rows = 0;
  int64_t rows_before = 0;
  for (size_t other = 0; other < parts.size(); ++other) {
    if (parts[other].module != own.module) continue;
    all_rows += parts[other].rows;
    if (own.groups > 0 ? other > i : other < i) rows_before += parts[other].rows;
  }
  return {.name = std::move(name),
          .shape = is_matrix ? std::vector{all_rows, cols} : std::vector{all_rows},
          .origin = rows_before / groups * cols,
          .row_step = cols,
          .groups = groups,
          .group_step = all_rows / groups * cols};
}

bool is_packed(Layer::Part part) { return part == Layer::kPacked || part == Layer::kPackedExperts; }

void pack(Unit& unit) {
  unit.expanded_size = std::exchange(unit.size, 0);
  for (Parameter& parameter : unit.parameters) {
    parameter.packed_offset = unit.size;
    unit.size = round_up(unit.size + parameter.local_rows * parameter.record_words(), kMatrixAlignment);
  }
}

void store_transposed(Parameter& matrix) {
  Parameter::Stored& stored = matrix.stored;
  stored = {stored.name, {matrix.cols, stored.shape[0]}, stored.origin / matrix.cols, 1, stored.shape[0]};
}

}  // namespace

void LayerBuilder::add_column_parallel(const Parts& parts, bool with_bias) {
  add_projection(parts, Split::kRows, architecture_.width, with_bias, Site::kOther);
}

void LayerBuilder::add_row_parallel(const std::string& module, int64_t inputs, bool with_bias) {
  add_projection({{module, architecture_.width}}, Split::kCols, inputs, with_bias, Site::kBranchEnd);
}

void LayerBuilder::add_replicated(const std::string& module, int64_t outputs, int64_t inputs, Site site) {
  add_projection({{module, outputs}}, Split::kWhole, inputs, /*with_bias=*/false, site);
}

void LayerBuilder::add_gate(const std::string& module, int64_t outputs, bool with_bias, Site site) {
  if (with_bias) add_bias({{module, outputs}}, Split::kWhole, site);
  add_matrix({{module, outputs}}, site);
  if (site != Site::kRouter) quantize();
  if (architecture_.lora && !architecture_.lora.targets.empty())
    add_adapters({{module, outputs}}, Split::kWhole, architecture_.width);
}

void LayerBuilder::add_experts(const ExpertStack& stack) {
  const auto add_stacked = [&](Kind kind, int64_t rows, int64_t cols) -> Parameter& {
    const bool is_weight = kind == Kind::kWeight;
    Parameter& parameter = add({{.module = stack.tensor, .rows = stack.experts * rows, .is_new = !is_weight}},
                               {kind, Role::kMatrix, Split::kRows, cols, is_weight ? stack.site : Site::kOther,
                                is_weight ? "" : nullptr, stack.experts})[0];
    parameter.use = stack.use;
    return parameter;
  };
  Parameter::Stored& weight = add_stacked(Kind::kWeight, stack.outputs, stack.inputs).stored;
  weight.shape = {stack.experts, stack.outputs, stack.inputs};
  if (stack.transposed) {
    weight = {weight.name,
              {stack.experts, stack.inputs, stack.outputs},
              0,
              1,
              stack.outputs,
              stack.experts,
              stack.outputs * stack.inputs,
              stack.alternates};
  }

  quantize();

  const int64_t rank = adapter_rank(stack);
  if (rank == 0) return;
  add_stacked(Kind::kAdapterIn, rank, stack.inputs);
  // PEFT has B as [outputs, rank, experts].
  Parameter::Stored& b = add_stacked(Kind::kAdapterOut, stack.outputs, rank).stored;
  b = {b.name,          {stack.outputs, rank * stack.experts}, 0, rank * stack.experts, stack.experts, stack.experts, 1,
       stack.alternates};
}

int64_t LayerBuilder::adapter_rank(const ExpertStack& stack) const {
  const Lora& lora = architecture_.lora;
  if (!lora || is_frozen_by(stack.tensor, architecture_.frozen).value_or(false)) return 0;
  if (lora.targets.empty() || targets_experts(stack.tensor)) return lora.rank;
  const std::string parent = stack.tensor.substr(0, stack.tensor.rfind('.') + 1);
  const int64_t named =
      std::ranges::count_if(stack.stands_for, [&](const std::string& name) { return targets_experts(parent + name); });
  if (named == 0 || named == std::ssize(stack.stands_for)) return named * lora.rank;
  throw InputError(
      "model.lora",
      fmt::format("the targets name only one of the experts' {}, which are one tensor", list_of(stack.stands_for)),
      fmt::format("name both, or {}; to leave the experts out, name the other modules more fully",
                  stack.tensor.substr(parent.size())));
}

void LayerBuilder::add_expert_bias(const ExpertStack& stack, Split split) {
  const Form form{.kind = Kind::kBias,
                  .role = Role::kBias,
                  .split = split,
                  .ending = "_bias",
                  .experts = split == Split::kWhole ? 0 : stack.experts};
  Parameter::Stored& bias = add({{stack.tensor, stack.experts * stack.outputs}}, form)[0].stored;
  bias = {bias.name, {stack.experts, stack.outputs}, 0, 1, 1, stack.experts, stack.outputs, stack.alternates};
}

void LayerBuilder::add_convolution(const Parts& parts, int64_t taps) {
  for (Parameter& part : add(parts, {Kind::kWeight, Role::kMatrix, Split::kRows, taps}))
    part.stored.shape = {part.stored.shape[0], 1, taps};
}

void LayerBuilder::add_vector(const std::string& tensor, int64_t size, Split split, float initial_value, Site site) {
  add({{tensor, size}}, {Kind::kWeight, Role::kNorm, split, 1, site, ""})[0].initial_value = initial_value;
}

void LayerBuilder::add_buffer(const std::string& tensor, float initial_value) {
  add_vector(tensor, 1, Split::kWhole, initial_value);
  Parameter& buffer = stacks_.back().parameters[0];
  buffer.is_buffer = true;
  buffer.trains = false;
}

void LayerBuilder::add_gain(const GainSpec& gain, Site site) {
  add_vector(gain.tensor, 1, Split::kWhole, gain.initial_value, site);
}

void LayerBuilder::add_row(const Parts& parts, Site site) {
  for (Parameter& part : add(parts, {Kind::kWeight, Role::kNorm, Split::kWhole, 1, site, ""}))
    part.stored.shape = {1, part.rows};
}

void LayerBuilder::add_random_features(const std::string& tensor, int64_t count, int64_t size) {
  add_vector(tensor, count * size, Split::kWhole, 0, Site::kRandomFeatures);
  Parameter& features = stacks_.back().parameters[0];
  features.stored.shape = {count, size};
  features.is_buffer = true;
  features.decays = false;
}

void LayerBuilder::keep_in_fp32() {
  for (Stack& stack : stacks_) {
    for (Parameter& parameter : stack.parameters) parameter.is_fp32 = true;
  }
}

void LayerBuilder::add_table_slice(const std::string& module, int64_t rows, int64_t cols, int64_t index,
                                   int64_t count) {
  Parameter& slice = add({{module, rows}}, {Kind::kWeight, Role::kMatrix, Split::kRows, cols})[0];
  slice.name += fmt::format("#{}", index);
  slice.stored = {.name = slice.stored.name,
                  .shape = {rows, count * cols},
                  .origin = index * cols,
                  .groups = rows,
                  .group_step = count * cols};
  slice.use = 0;
}

void LayerBuilder::add_norm(const NormSpec& norm, int64_t size, Site site) {
  add({{norm.module, size}}, {Kind::kWeight, Role::kNorm, Split::kWhole, 1, site})[0].initial_value =
      1 - norm.weight_offset;
  if (norm.bias) add_bias({{norm.module, size}}, Split::kWhole, site);
}

void LayerBuilder::add_table(const std::string& module, bool is_adapted) {
  const Architecture& a = architecture_;
  const Parameter table =
      add({{module, a.vocabulary}}, {Kind::kWeight, Role::kMatrix, Split::kRows, a.width, Site::kTable})[0];
  if (is_adapted && gets_adapter(module)) {
    add({{.module = module, .rows = a.lora.rank, .is_new = true}},
        {Kind::kAdapterIn, Role::kMatrix, Split::kWhole, a.width, Site::kTable});
    add({{.module = module, .rows = a.vocabulary, .is_new = true}},
        {Kind::kAdapterOut, Role::kMatrix, Split::kRows, a.lora.rank, Site::kTable});
    return;
  }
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

void LayerBuilder::add_projection(const Parts& parts, Split split, int64_t inputs, bool with_bias, Site site) {
  if (with_bias) add_bias(parts, split == Split::kRows ? Split::kRows : Split::kWhole, site);
  for (Parameter& part : add(parts, {Kind::kWeight, Role::kMatrix, split, inputs, site})) {
    if (architecture_.names.transposed) store_transposed(part);
  }
  quantize();
  if (architecture_.lora) add_adapters(parts, split, inputs);
}

void LayerBuilder::quantize() {
  const Quantization& quantization = architecture_.quantization;
  std::vector<Parameter>& stack = stacks_.back().parameters;
  if (!quantization || (quantization.format == kMxfp4 && stack[0].experts == 0)) return;
  for (Parameter& parameter : stack) {
    if (!is_frozen_by(parameter.stored.name, quantization.skipped)) parameter.format = quantization.format;
  }
  if (!is_packed(part_of(stacks_.back()))) return;
  for (Parameter& parameter : stack) parameter.trains = false;
}

Layer::Part LayerBuilder::part_of(const Stack& stack) const {
  const bool has_experts = stack.parameters[0].experts > 0;
  const auto is_quantized = [](const Parameter& parameter) { return static_cast<bool>(parameter.format); };
  if (architecture_.quantization.stays_packed && std::ranges::any_of(stack.parameters, is_quantized))
    return has_experts ? Layer::kPackedExperts : Layer::kPacked;
  if (std::ranges::any_of(stack.parameters, &Parameter::trains))
    return has_experts ? Layer::kTrainedExperts : Layer::kTrained;
  return has_experts ? Layer::kFrozenExperts : Layer::kFrozen;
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

bool LayerBuilder::is_targeted(const std::string& module) const {
  const std::vector<std::string>& targets = architecture_.lora.targets;
  return targets.empty() ||
         std::ranges::any_of(targets, [&](const std::string& target) { return is_target(module, target); });
}

bool LayerBuilder::targets_experts(const std::string& module) const {
  return std::ranges::any_of(architecture_.lora.targets, [&](const std::string& target) {
    return is_experts_target(module, target, architecture_.names.experts);
  });
}

bool LayerBuilder::targets(const std::string& parent, std::initializer_list<std::string_view> modules) const {
  return std::ranges::any_of(modules, [&](std::string_view module) {
    return !module.empty() && targets_experts(fmt::format("{}.{}", parent, module));
  });
}

bool LayerBuilder::gets_adapter(const std::string& module) const {
  return is_targeted(module) && !is_frozen_by(module + ending_of(Kind::kWeight), architecture_.frozen).value_or(false);
}

bool LayerBuilder::trains(const Parameter& parameter) const {
  if (parameter.is_adapter()) return true;
  const bool classifies =
      architecture_.classifier && (parameter.site == Site::kClassifier || parameter.site == Site::kTransform);
  const bool has_new_values =
      parameter.is_new || classifies || (architecture_.has_new_tokens && parameter.has_a_row_per_token());
  return !is_frozen_by(parameter.stored.name, architecture_.frozen).value_or(architecture_.lora && !has_new_values);
}

size_t LayerBuilder::module_named(const std::string& name) {
  const auto index =
      static_cast<size_t>(std::ranges::find(layer_.modules, name, &Module::name) - layer_.modules.begin());
  if (index == layer_.modules.size()) layer_.modules.push_back({name});
  return index;
}

std::vector<Parameter>& LayerBuilder::add(size_t module, const Parts& parts, const Form& form) {
  const int degree = form.experts > 0 ? expert_ranks_ : degree_;
  std::vector<Parameter>& stack = stacks_.emplace_back(Stack{module}).parameters;
  for (const Part& part : parts) {
    const std::string name = part.module + (form.ending != nullptr ? form.ending : ending_of(form.kind));
    const bool fused = std::ranges::count(parts, part.module, &Part::module) > 1;
    Parameter parameter{
        .name = fused ? name + '#' + std::string(part.label) : name,
        .role = form.role,
        .split = form.split,
        .rows = part.rows,
        .cols = form.cols,
        .local_rows = form.split == Split::kRows ? divide_up(part.rows * part.copies, degree) : part.rows,
        .local_cols = form.split == Split::kCols ? form.cols / degree : form.cols,
        .copies = form.split == Split::kWhole ? degree : part.copies,
        .module = part.module,
        .site = form.site,
        .kind = form.kind,
        .stored = stored_place(parts, stack.size(), name, form.cols, form.role == Role::kMatrix),
        .is_new = part.is_new,
        .experts = form.experts};
    parameter.trains = trains(parameter);
    if (const std::optional<bool> is_exempt = is_frozen_by(name, architecture_.undecayed))
      parameter.decays = !*is_exempt;
    stack.push_back(std::move(parameter));
  }
  return stack;
}

int64_t LayerBuilder::fan_in(size_t module) const {
  const auto matrix = std::ranges::find_if(stacks_, [&](const Stack& stack) {
    return stack.module == module && stack.parameters[0].kind == Kind::kWeight &&
           stack.parameters[0].role == Role::kMatrix;
  });
  return matrix == stacks_.end() ? 0 : matrix->parameters[0].cols;
}

void LayerBuilder::place(Stack& stack, Layer::Part part, int number, Unit& unit) {
  const Parameter& first = stack.parameters[0];
  Module::Matrix& matrix = layer_.modules[stack.module].matrices[static_cast<size_t>(first.kind)];
  matrix = {.offset = unit.size, .cols = first.local_cols, .trains = unit.trains, .unit = part};
  for (Parameter& parameter : stack.parameters) {
    parameter.unit = number;
    if (parameter.kind == Kind::kBias) parameter.fan_in = fan_in(stack.module);
    parameter.offset = matrix.offset + matrix.rows * matrix.cols;
    matrix.rows += parameter.local_rows;
    unit.parameters.push_back(parameter);
  }
  const int64_t rows = first.has_a_row_per_token() ? round_up(matrix.rows, kVocabularyMultiple) : matrix.rows;
  unit.size = round_up(matrix.offset + rows * matrix.cols, kMatrixAlignment);
  unit.is_table = first.site == Site::kTable;
  unit.is_fp32 |= first.is_fp32;
  if (first.split == Split::kWhole) unit.whole_size = unit.size;
  if (first.role != Role::kMatrix) std::swap(matrix.rows, matrix.cols);
}

void LayerBuilder::finish(std::vector<Layer>& layers, std::vector<Unit>& units) {
  std::stable_partition(stacks_.begin(), stacks_.end(),
                        [](const Stack& stack) { return stack.parameters[0].split == Split::kWhole; });
  for (int index = 0; index < Layer::kParts; ++index) {
    const auto part = static_cast<Layer::Part>(index);
    const auto number = static_cast<int>(units.size());
    Unit unit{.layer = static_cast<int>(layers.size()),
              .trains = part == Layer::kTrained || part == Layer::kTrainedExperts,
              .has_experts = part >= Layer::kFrozenExperts};
    for (Stack& stack : stacks_) {
      if (part_of(stack) == part) place(stack, part, number, unit);
    }
    if (unit.size == 0) continue;
    if (is_packed(part)) pack(unit);
    layer_.units[part] = number;
    units.push_back(std::move(unit));
  }
  layers.push_back(std::move(layer_));
}

}  // namespace trireme
