#include "model/layers/router.h"

#include <algorithm>

namespace trireme {

Router::Router(const RouterSpec& spec, int64_t experts, bool spreads, LayerContext& context)
    : spec_(spec),
      device_(context.device()),
      parallel_(context.parallel),
      projection_(context, spec.module, DropSite::kRouterAdapters),
      expert_scale_(context.layer[spec.expert_scale]),
      usage_(context.carry.expert_usage) {
  constexpr Keep kKeep = Keep::kUnlessAllIsRecomputed;
  Buffers& buffers = context.buffers;
  const int64_t slots = context.settings.tokens / parallel_.degree() * spec.chosen;
  logits_ = buffers.local_activation(kKeep, experts, DType::kF32);
  if (spreads) spread_ = buffers.local_activation(kKeep, experts);
  choices_ = buffers.flat_activation(kKeep, slots, DType::kI32);
  weights_ = buffers.flat_activation(kKeep, slots, DType::kF32);
  if (!context.settings.backward) return;
  d_logits_ = buffers.local_scratch(experts);
  if (expert_scale_[Kind::kWeight].trains)
    scale_terms_ = buffers.local_scratch(experts, Lifetime::kSublayer, DType::kF32);
}

Routing Router::routing(const LayerPass& pass) const {
  const int64_t rows = pass.tokens.exchanged / parallel_.degree();
  return {pass[choices_].view(rows, spec_.chosen), pass[weights_].view(rows, spec_.chosen)};
}

op::Route Router::route(const LayerPass& pass) const {
  const Tensor logits = pass[logits_];
  const Routing out = routing(pass);
  return {.choices = out.choices,
          .weights = out.weights,
          .logits = logits,
          .tokens = std::clamp<int64_t>(pass.tokens.real - parallel_.rank() * logits.rows, 0, logits.rows),
          .renormalise = spec_.renormalise,
          .logit_scale = spec_.logit_scale,
          .expert_scale = pass.layer.weight(expert_scale_),
          .spread = pass[spread_],
          .usage = pass.is_backward ? Tensor{} : usage_.of(pass.microbatch.carry(), logits.rows)};
}

void Router::forward(const LayerPass& pass, const Tensor& in) const {
  projection_.forward(pass, pass[logits_], in);
  device_.run(route(pass));
}

void Router::backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_weights, const Tensor& d_spread,
                      const Tensor& in, bool accumulate) const {
  const CarryLayout::Columns probabilities{usage_.first + usage_.count / 2, usage_.count / 2};
  device_.run(op::RouteBackward{pass[d_logits_], pass[scale_terms_], d_weights, d_spread,
                                probabilities.of(pass.d_carry, in.rows), route(pass)});
  if (scale_terms_) device_.run(op::SumRows{pass.layer.gradient(expert_scale_), pass[scale_terms_]});
  projection_.backward(pass, d_in, pass[d_logits_], in, accumulate);
}

}  // namespace trireme
