#pragma once

// A kind of layer is a spec, which a family fills in, and a Sublayer, which computes. Both are in the kind's own file.

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace trireme {

class LayerBuilder;
class Sublayer;
struct LayerContext;

struct NamedSize {
  std::string_view name;  // as messages have it: "KV heads"
  int64_t value;

  bool operator==(const NamedSize&) const = default;
};

// What the rest of Trireme may ask of a spec. `width` is the residual stream's. A spec that has dropout of its own
// calls the rate `dropout`.
template <class Spec>
concept LayerSpec = requires(const Spec& spec, LayerBuilder& builder, LayerContext& context, int64_t width,
                             int64_t length, int degree) {
  // Adds its parameters, with their splits and adapters.
  spec.declare(builder);
  // Reserves its buffers, and returns what runs its passes on this rank.
  { spec.build(context) } -> std::same_as<std::unique_ptr<Sublayer>>;
  // The elements of the matrices that a token goes through.
  { spec.weights_per_token(width) } -> std::same_as<double>;
  // The forward FLOPs on one sample in which no weight takes part.
  { spec.mixing_flops(length) } -> std::same_as<double>;
  // Whether this many tensor-parallel ranks can share it.
  { spec.splits_over(degree) } -> std::same_as<bool>;
  // The sizes that decide its parameters' shapes.
  { spec.sizes() } -> std::same_as<std::vector<NamedSize>>;
};

}  // namespace trireme
