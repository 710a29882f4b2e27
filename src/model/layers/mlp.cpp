#include "model/layers/mlp.h"

#include "model/layer_builder.h"
#include "model/layers/sublayer.h"

namespace trireme {
namespace {

// A tensor-parallel rank has F of the features.
class Mlp final : public Sublayer {
 public:
  Mlp(const MlpSpec& spec, LayerContext& context)
      : spec_(spec),
        device_(context.device()),
        gate_up_(context, spec.is_gated() ? spec.modules.gate : spec.modules.up, DropSite::kGateUpAdapters),
        down_(context, spec.modules.down, DropSite::kDownAdapters) {
    const int64_t features = spec.width / context.parallel.degree();
    first_feature_ = context.parallel.rank() * features;
    projected_ = context.buffers.activation(Keep::kUnlessAllIsRecomputed, (spec.is_gated() ? 2 : 1) * features);
    activated_ = context.buffers.activation(down_.needs_input() ? Keep::kWithoutRecomputation : Keep::kNever, features);
  }

  void forward(const LayerPass& pass, const Tensor& in) override {
    gate_up_.forward(pass, pass[projected_], in);
    if (spec_.drops_first) drop(pass, pass[projected_]);
    activate(pass);
  }

  Tensor project_out(const LayerPass& pass) override { return down_.forward(pass, pass[activated_]); }

  void recompute_cheap_part(const LayerPass& pass) override { activate(pass); }

  // The gradients overwrite the values that they are made from, which are in the cache by then.
  Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) override {
    const Tensor activated = pass[activated_];
    const Tensor projected = pass[projected_];
    down_.backward(pass, activated, d_out, activated);
    if (!spec_.drops_first) drop(pass, activated);
    device_.run(op::ActivationBackward{projected, activated, projected, spec_.activation});
    if (spec_.drops_first) drop(pass, projected);
    return gate_up_.backward(pass, projected, in);
  }

  bool needs_input() const override { return gate_up_.needs_input(); }

 private:
  void activate(const LayerPass& pass) {
    device_.run(op::Activation{pass[activated_], pass[projected_], spec_.activation});
    if (!spec_.drops_first) drop(pass, pass[activated_]);
  }

  void drop(const LayerPass& pass, const Tensor& values) {
    if (const DropMask mask = pass.drop_mask(spec_.dropout, DropSite::kMlp))
      device_.run(op::Dropout{values, values, mask, first_feature_});
  }

  const MlpSpec& spec_;
  Device& device_;
  ColumnParallelLinear gate_up_;
  RowParallelLinear down_;
  int64_t first_feature_;
  Buffer projected_;  // [T, 2F], or [T, F] with no gate
  Buffer activated_;  // [T, F]
};

}  // namespace

void MlpSpec::declare(LayerBuilder& builder) const {
  LayerBuilder::Parts parts = {{modules.up, width, "up"}};
  if (is_gated()) parts.insert(parts.begin(), {modules.gate, width, "gate"});
  builder.add_column_parallel(parts, bias);
  builder.add_row_parallel(modules.down, width, bias);
}

std::unique_ptr<Sublayer> MlpSpec::build(LayerContext& context) const { return std::make_unique<Mlp>(*this, context); }

double MlpSpec::weights_per_token(int64_t stream_width) const {
  return static_cast<double>((is_gated() ? 3 : 2) * width * stream_width);
}

}  // namespace trireme
