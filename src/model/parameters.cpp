#include "model/parameters.h"

#include <algorithm>

#include "model/layer_builder.h"

namespace trireme {
namespace {

void declare_inputs(const Architecture& a, LayerBuilder& layer) {
  if (a.event_embedding) return a.event_embedding->declare(layer);
  if (a.learned_positions > 0) layer.add_matrix({{a.names.positions, a.learned_positions}}, Site::kOther);
  LayerBuilder::Parts channels;
  for (const IdChannel& channel : a.channels)
    channels.push_back({.module = channel.module, .rows = channel.size, .is_new = channel.is_new});
  if (!channels.empty()) layer.add_matrix(channels, Site::kChannels);
  if (a.layer_inputs) a.layer_inputs->declare(layer, a.depth());
}

void declare_block(const BlockSpec& block, int64_t width, LayerBuilder& layer) {
  for (const SublayerSpec& sublayer : block.sublayers) {
    if (sublayer.before) layer.add_norm(*sublayer.before, width);
    std::visit([&](const auto& body) { body.declare(layer); }, sublayer.body);
    if (sublayer.after) layer.add_norm(*sublayer.after, width);
    if (sublayer.gain) layer.add_gain(*sublayer.gain);
  }
  if (!block.output_scale.empty()) layer.add_buffer(block.output_scale, 1);
}

void declare_transform(const TransformSpec& transform, int64_t width, LayerBuilder& layer) {
  layer.add_matrix({{transform.module, width}}, Site::kTransform);
  if (transform.bias) layer.add_bias({{transform.module, width}}, Split::kWhole, Site::kTransform);
  if (transform.norm) layer.add_norm(*transform.norm, width, Site::kTransform);
  if (transform.length) layer.add_gain(*transform.length, Site::kTransform);
}

void declare_classifier(const ClassifierSpec& classifier, int64_t width, LayerBuilder& layer) {
  if (classifier.transform) declare_transform(*classifier.transform, width, layer);
  if (classifier.classes == 0) return;
  const LayerBuilder::Parts classes = {
      {.module = classifier.module, .rows = classifier.classes, .is_new = classifier.is_new}};
  layer.add_matrix(classes, Site::kClassifier);
  if (classifier.bias) layer.add_bias(classes, Split::kWhole, Site::kClassifier);
}

void declare_ending(const Architecture& a, LayerBuilder& layer) {
  if (!a.final_norm.module.empty()) layer.add_norm(a.final_norm, a.width);
  if (a.head.transform && !a.classifier) declare_transform(*a.head.transform, a.width, layer);
  if (a.classifier) declare_classifier(*a.classifier, a.width, layer);
  if (a.auxiliary_head) declare_classifier(a.auxiliary_head->classifier, a.width, layer);
  if (a.head.bias) layer.add_bias({{a.logit_bias_module(), a.vocabulary}}, Split::kRows, Site::kLogitBias);
}

}  // namespace

std::string ending_of(Kind kind) {
  constexpr std::array kEndings = {".weight", ".bias", ".lora_A.weight", ".lora_B.weight",
                                   ".token_adapter.trainable_tokens_delta"};
  return kEndings[static_cast<size_t>(kind)];
}

int64_t Parameter::Stored::size() const { return product_of(shape); }

int64_t Parameter::stored_row_start(int64_t row) const {
  const int64_t each = rows / stored.groups;
  const int64_t i = row % each;
  return stored.origin + row / each * stored.group_step +
         (stored.alternates ? i % (each / 2) * 2 + i / (each / 2) : i) * stored.row_step;
}

int64_t Parameter::stored_output(int64_t row) const {
  const int64_t start = stored_row_start(row);
  const int64_t outputs = stored.shape.back();
  return is_transposed() ? start / (outputs * cols) * outputs + start % (outputs * cols) : start / cols;
}

bool Parameter::is_bare() const { return !stored.name.ends_with(ending_of(kind)); }

Window Parameter::window(int tensor_rank) const {
  const int64_t step = split == Split::kRows ? local_rows * cols : (split == Split::kCols ? local_cols : 0);
  return {.origin = tensor_rank / copies * step, .cols = local_cols, .logical_cols = cols};
}

int64_t Parameter::held_size(int tensor_rank) const {
  const int64_t rows_before = split == Split::kRows ? tensor_rank / copies * local_rows : 0;
  return std::clamp<int64_t>(rows - rows_before, 0, local_rows) * local_cols;
}

const Module& Layer::operator[](std::string_view name) const {
  static const Module absent;
  const auto found = std::ranges::find(modules, name, &Module::name);
  return found == modules.end() ? absent : *found;
}

ParameterTable::ParameterTable(const Architecture& architecture, int tensor_degree, int expert_degree)
    : ending_(block(architecture.depth())), head_(architecture.head.tied ? kEmbedding : ending_ + 1) {
  const Architecture& a = architecture;
  for (int index = 0; index <= std::max(ending_, head_); ++index) {
    LayerBuilder layer(a, tensor_degree, expert_degree);
    if (index == kEmbedding || index == head_) {
      if (index == kEmbedding || !a.classifier)
        layer.add_table(index == kEmbedding ? a.names.embedding : a.names.head, index != kEmbedding && a.adapts_head());
    } else if (index == kInputs) {
      declare_inputs(a, layer);
    } else if (index == ending_) {
      declare_ending(a, layer);
    } else {
      declare_block(a.blocks[index - block(0)], a.width, layer);
    }
    layer.finish(layers_, units_);
  }
}

std::vector<const Parameter*> ParameterTable::parameters() const {
  std::vector<const Parameter*> all;
  for (const Unit& unit : units_) {
    for (const Parameter& parameter : unit.parameters) all.push_back(&parameter);
  }
  return all;
}

int ParameterTable::first_trained_layer() const {
  const auto first = std::ranges::find_if(units_, &Unit::trains);
  return first == units_.end() ? layer_count() : first->layer;
}

int64_t ParameterTable::parameter_count() const {
  int64_t count = 0;
  for (const Parameter* parameter : parameters()) count += parameter->is_buffer ? 0 : parameter->size();
  return count;
}

int64_t ParameterTable::trained_count() const {
  int64_t count = 0;
  for (const Parameter* parameter : parameters())
    count += parameter->trains && !parameter->is_buffer ? parameter->size() : 0;
  return count;
}

}  // namespace trireme
