#include "model/layers/moe.h"

#include "model/layer_builder.h"
#include "model/layers/experts.h"
#include "model/layers/sublayer.h"

namespace trireme {
namespace {

// A norm of this rank's L tokens, or nothing.
class BranchNorm {
 public:
  BranchNorm(const NormSpec* spec, LayerContext& context) : device_(context.device()) {
    if (spec == nullptr) return;
    norm_.emplace(*spec, context.layer);
    out_ = context.buffers.local_scratch(context.width);
    inverse_rms_ = context.buffers.local_scratch(1, Lifetime::kSublayer, DType::kF32);
  }

  Tensor forward(const LayerPass& pass, const Tensor& in) const {
    if (norm_) device_.run(op_on(pass, in));
    return result(pass, in);
  }
  // What the last `forward` in this pass returned.
  Tensor result(const LayerPass& pass, const Tensor& in) const { return norm_ ? pass[out_] : in; }

  // After a `forward` in this pass. Returns the gradient of `in`, which is `d_in` unless there is no norm.
  Tensor backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, const Tensor& in,
                  bool accumulate = false) const {
    if (!norm_) return d_out;
    op::NormBackward op = norm_->backward(pass.layer, op_on(pass, in), d_in, d_out);
    op.accumulate = accumulate;
    device_.run(op);
    return d_in;
  }

  // The same for a norm whose `forward` has not run in this pass.
  Tensor recompute_and_backward(const LayerPass& pass, const Tensor& d_out, const Tensor& in) const {
    return backward(pass, forward(pass, in), d_out, in);
  }

 private:
  op::Norm op_on(const LayerPass& pass, const Tensor& in) const {
    return norm_->forward(pass.layer, pass[out_], pass[inverse_rms_], in);
  }

  Device& device_;
  std::optional<Norm> norm_;
  Buffer out_;
  Buffer inverse_rms_;
};

class Moe final : public Sublayer {
 public:
  Moe(const MoeSpec& spec, LayerContext& context)
      : spec_(spec),
        device_(context.device()),
        router_(spec.router, spec.experts.count, /*spreads=*/spec.experts.bias, context),
        experts_(spec.experts, spec.router.chosen, context),
        down_(context.layer[spec.experts.down()]),
        router_norm_(norm(&MoeSpec::Norms::router), context),
        experts_before_(norm(&MoeSpec::Norms::experts_before), context),
        experts_after_(norm(&MoeSpec::Norms::experts_after), context),
        dense_before_(norm(&MoeSpec::Norms::dense_before), context),
        dense_after_(norm(&MoeSpec::Norms::dense_after), context) {
    constexpr Keep kKeep = Keep::kUnlessAllIsRecomputed;
    Buffers& buffers = context.buffers;
    if (spec.norms) routed_out_ = buffers.local_activation(kKeep, context.width);
    if (spec.experts.bias && context.settings.backward) {
      d_routed_ = buffers.local_scratch(context.width);
      d_spread_ = buffers.local_scratch(spec.experts.count);
    }
    if (!spec.dense) return;
    dense_ = spec.dense->build(context);
    dense_out_ = buffers.local_activation(kKeep, context.width);
    if (spec.dense_gate.empty()) return;
    dense_gate_.emplace(context, spec.dense_gate, DropSite::kSharedGateAdapters);
    gate_logits_ = buffers.local_activation(kKeep, 1);
    gates_ = buffers.local_activation(kKeep, 1, DType::kF32);
    d_gates_ = buffers.local_scratch(1, Lifetime::kSublayer, DType::kF32);
    gated_ = buffers.local_scratch(context.width);
  }

  void forward(const LayerPass& pass, const Tensor& in) override {
    in_ = in;
    if (dense_) {
      dense_->forward(pass, dense_before_.forward(pass, in));
      device_.run(op::Copy{pass[dense_out_], dense_->project_out(pass)});
    }
    if (dense_gate_) {
      dense_gate_->forward(pass, pass[gate_logits_], in);
      device_.run(op::Activation{pass[gates_], pass[gate_logits_], op::Function::kSigmoid});
    }
    router_.forward(pass, router_norm_.forward(pass, in));
    experts_.forward(pass, experts_before_.forward(pass, in), router_.routing(pass));
  }

  // The experts' last biases are weighted and summed by one matmul, on the rank that has the token.
  Tensor project_out(const LayerPass& pass) override {
    Tensor branch = experts_.project_out(pass, experts_before_.result(pass, in_), router_.routing(pass));
    if (const Tensor biases = by_expert(pass.layer.weight(down_, Kind::kBias)))
      device_.run(op::Matmul{.out = branch, .a = router_.spread(pass), .b = biases, .accumulate = true});
    if (routed_out_) device_.run(op::Copy{pass[routed_out_], branch});
    branch = experts_after_.forward(pass, branch);
    if (!dense_) return branch;
    if (dense_gate_)
      device_.run(
          op::WeightedActivation{{pass[gated_], pass[dense_out_], op::Function::kIdentity}, {pass[gates_].flat()}});
    device_.run(op::Add{branch, branch, dense_gate_ ? pass[gated_] : dense_after_.forward(pass, pass[dense_out_])});
    return branch;
  }

  void recompute_cheap_part(const LayerPass& pass) override {
    if (dense_) dense_->recompute_cheap_part(pass);
  }

  // The dense MLP comes last, since its projections overwrite a rounded `d_out`.
  Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) override {
    const Tensor d_branch = d_out.for_matmuls();
    const Tensor d_in =
        routed_backward(pass, experts_after_.recompute_and_backward(pass, d_branch, pass[routed_out_]), in);
    if (!dense_) return d_in;
    const Tensor d_dense = dense_gate_ ? gate_backward(pass, d_in, d_branch, in)
                                       : dense_after_.recompute_and_backward(pass, d_branch, pass[dense_out_]);
    const Tensor term = dense_->backward(pass, {d_dense}, dense_before_.forward(pass, in));
    if (!spec_.norms) device_.run(op::Add{d_in, d_in, term});
    dense_before_.backward(pass, d_in, term, in, /*accumulate=*/true);
    return d_in;
  }

  bool needs_input() const override { return true; }

 private:
  const NormSpec* norm(NormSpec MoeSpec::Norms::*which) const { return spec_.norms ? &(*spec_.norms.*which) : nullptr; }
  Tensor by_expert(const Tensor& biases) const {
    return biases ? biases.view(spec_.experts.count, biases.cols / spec_.experts.count) : biases;
  }

  // Returns the terms of the input's gradient that come from the experts and their router.
  Tensor routed_backward(const LayerPass& pass, const Tensor& d_routed, const Tensor& in) {
    if (const Tensor biases = by_expert(pass.layer.weight(down_, Kind::kBias))) {
      device_.run(op::Copy{pass[d_routed_], d_routed});
      device_.run(op::Matmul{.out = pass[d_spread_], .a = pass[d_routed_], .b = biases, .transpose_b = true});
      if (const Tensor d_biases = by_expert(pass.layer.gradient(down_, Kind::kBias)))
        device_.run(op::Matmul{
            .out = d_biases, .a = router_.spread(pass), .b = pass[d_routed_], .transpose_a = true, .accumulate = true});
    }
    const Experts::Gradients d =
        experts_.backward(pass, d_routed, experts_before_.forward(pass, in), router_.routing(pass));
    experts_before_.backward(pass, d.in, d.in, in);
    const Tensor router_in = router_norm_.forward(pass, in);
    const Tensor d_router_in = spec_.norms ? router_in : d.in;
    router_.backward(pass, d_router_in, d.weights, pass[d_spread_], router_in, /*accumulate=*/!spec_.norms);
    router_norm_.backward(pass, d.in, d_router_in, in, /*accumulate=*/true);
    return d.in;
  }

  // Adds the gate's term to `d_in`, and returns the gradient of the dense MLP's output.
  Tensor gate_backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_branch, const Tensor& in) {
    const Tensor logits = pass[gate_logits_];
    device_.run(op::WeightedActivationBackward{{pass[gated_], d_branch, pass[dense_out_], op::Function::kIdentity},
                                               {pass[gates_].flat()},
                                               pass[d_gates_].flat()});
    device_.run(op::ActivationBackward{logits, pass[d_gates_], logits, op::Function::kSigmoid});
    dense_gate_->backward(pass, d_in, logits, in, /*accumulate=*/true);
    return pass[gated_];
  }

  const MoeSpec& spec_;
  Device& device_;
  Router router_;
  Experts experts_;
  const Module& down_;
  BranchNorm router_norm_;
  BranchNorm experts_before_;
  BranchNorm experts_after_;
  BranchNorm dense_before_;
  BranchNorm dense_after_;
  std::unique_ptr<Sublayer> dense_;
  std::optional<ReplicatedLinear> dense_gate_;
  Tensor in_;  // from `forward` to `project_out`

  Buffer routed_out_;  // [L, W], as are the next three. The first two are before any norm or gate
  Buffer dense_out_;
  Buffer gated_;
  Buffer d_routed_;
  Buffer d_spread_;     // [L, experts]
  Buffer gate_logits_;  // [L, 1], as are the next two
  Buffer gates_;
  Buffer d_gates_;
};

}  // namespace

void MoeSpec::declare(LayerBuilder& builder) const {
  const Architecture& model = builder.architecture();
  const double use = static_cast<double>(router.chosen) / static_cast<double>(experts.count);
  LayerBuilder::ExpertStack gate_up{experts.gate_up(), experts.count,      2 * experts.width, model.width, use,
                                    Site::kOther,      experts.transposed, experts.transposed};
  gate_up.stands_for = {"gate_proj", "up_proj"};
  LayerBuilder::ExpertStack down{experts.down(),   experts.count,     model.width, experts.width, use,
                                 Site::kBranchEnd, experts.transposed};
  // A job may also use the names that the family's files have.
  if (const ExpertFiles& files = model.names.experts;
      builder.targets(experts.module, {files.gate, files.up, files.down})) {
    gate_up.stands_for = {files.gate, files.up};
    down.stands_for = {files.down};
  }

  builder.add_gate(router.module, experts.count, router.bias, router.is_linear ? Site::kOther : Site::kRouter);
  if (!router.expert_scale.empty()) builder.add_vector(router.expert_scale, experts.count, Split::kWhole, 1);
  builder.add_experts(gate_up);
  builder.add_experts(down);
  if (experts.bias) {
    builder.add_expert_bias(gate_up, Split::kRows);
    builder.add_expert_bias(down, Split::kWhole);
  }
  if (dense) dense->declare(builder);
  if (!dense_gate.empty()) builder.add_gate(dense_gate, 1, /*with_bias=*/false);
  if (!norms) return;
  builder.add_vector(norms->router.module, model.width, Split::kWhole, 1);
  for (const NormSpec* norm :
       {&norms->experts_before, &norms->experts_after, &norms->dense_before, &norms->dense_after})
    builder.add_norm(*norm, model.width);
}

std::unique_ptr<Sublayer> MoeSpec::build(LayerContext& context) const { return std::make_unique<Moe>(*this, context); }

double MoeSpec::weights_per_token(int64_t width) const {
  return static_cast<double>(experts.count + 3 * router.chosen * experts.width) * static_cast<double>(width) +
         (dense ? dense->weights_per_token(width) : 0);
}

std::vector<NamedSize> MoeSpec::sizes() const {
  std::vector<NamedSize> all = {{"experts", experts.count}, {"experts' width", experts.width}};
  if (dense) all.push_back(dense->sizes().front());
  return all;
}

}  // namespace trireme
