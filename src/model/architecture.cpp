#include "model/architecture.h"

#include <algorithm>
#include <cmath>

#include "model/selection.h"

namespace trireme {
namespace {

void for_each_dropout(auto& architecture, const auto& visit) {
  visit(architecture.embedding_dropout);
  visit(architecture.lora.dropout);
  visit(architecture.head.dropout);
  if (architecture.auxiliary_head) visit(architecture.auxiliary_head->classifier.dropout);
  if (architecture.classifier) {
    visit(architecture.classifier->pooled_dropout);
    visit(architecture.classifier->dropout);
  }
  for (auto& block : architecture.blocks) {
    for (auto& sublayer : block.sublayers) {
      visit(sublayer.dropout);
      visit(sublayer.stream_dropout);
      std::visit(
          [&](auto& body) {
            if constexpr (requires { body.dropout; }) visit(body.dropout);
          },
          sublayer.body);
    }
  }
}

}  // namespace

float Lora::scale(int64_t own_rank) const {
  const auto size = static_cast<double>(own_rank);
  return static_cast<float>(size / static_cast<double>(rank) * alpha / (rank_stabilised ? std::sqrt(size) : size));
}

double BlockSpec::weights_per_token(int64_t width) const {
  double weights = 0;
  for (const SublayerSpec& sublayer : sublayers)
    weights += std::visit([&](const auto& body) { return body.weights_per_token(width); }, sublayer.body);
  return weights;
}

double BlockSpec::mixing_flops(int64_t length) const {
  double flops = 0;
  for (const SublayerSpec& sublayer : sublayers)
    flops += std::visit([&](const auto& body) { return body.mixing_flops(length); }, sublayer.body);
  return flops;
}

bool BlockSpec::splits_over(int degree) const {
  return std::ranges::all_of(sublayers, [&](const SublayerSpec& sublayer) {
    return std::visit([&](const auto& body) { return body.splits_over(degree); }, sublayer.body);
  });
}

std::vector<NamedSize> Architecture::block_sizes() const {
  std::vector<NamedSize> sizes;
  for (const BlockSpec& block : blocks) {
    for (const SublayerSpec& sublayer : block.sublayers) {
      for (const NamedSize& size : std::visit([](const auto& body) { return body.sizes(); }, sublayer.body)) {
        if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
      }
    }
  }
  return sizes;
}

bool Architecture::has_dropout() const {
  bool any = false;
  for_each_dropout(*this, [&](float rate) { any |= rate > 0; });
  return any;
}

bool Architecture::adapts_head() const {
  return !head.fills_masks && !classifier &&
         std::ranges::any_of(lora.targets, [&](const std::string& target) { return is_target(names.head, target); });
}

int64_t Architecture::experts() const {
  const std::vector<const MoeSpec*> layers = all<MoeSpec>();
  return layers.empty() ? 0 : layers.front()->experts.count;
}

bool Architecture::can_extrapolate() const {
  return learned_positions == 0 && std::ranges::all_of(all<AttentionSpec>(), [](const AttentionSpec* attention) {
           return attention->rope.dynamic_factor == 0;
         });
}

int64_t Architecture::short_context() const {
  const std::vector<const AttentionSpec*> layers = all<AttentionSpec>();
  const auto rotates = std::ranges::find_if(layers, [](const AttentionSpec* layer) { return bool{layer->rope}; });
  return rotates == layers.end() ? 0 : (*rotates)->rope.short_context();
}

void remove_dropout(Architecture& architecture) {
  for_each_dropout(architecture, [](float& rate) { rate = 0; });
}

bool infers_alike(Architecture a, Architecture b) {
  for (Architecture* each : {&a, &b}) {
    remove_dropout(*each);
    each->initialiser = {};
    each->quantization = {};
    each->padding_id = -1;
    each->balancing_weight = each->usual_balancing_weight = 0;
    // The rotation of a position does not depend on how many there are, unless it is scaled dynamically.
    for (AttentionSpec* attention : each->all<AttentionSpec>()) {
      if (attention->rope && attention->rope.dynamic_factor == 0)
        each->max_positions = attention->rope.max_positions = 0;
    }
  }
  return a == b;
}

}  // namespace trireme
