#include "model/layers/layer_input.h"

#include <cmath>
#include <numbers>

#include "model/layer_builder.h"
#include "model/layers/sublayer.h"

namespace trireme {
namespace {

// A tensor-parallel rank holds a slice of the table's rows, and the two small projections whole.
class LayerInput final : public Sublayer {
 public:
  LayerInput(const LayerInputSpec& spec, LayerContext& context)
      : spec_(spec),
        device_(context.device()),
        parallel_(context.parallel),
        gate_(context, spec.gate, DropSite::kLayerInputGateAdapters),
        out_(context, spec.out, DropSite::kLayerInputOutAdapters),
        table_(context.layer[spec.table]),
        padding_id_(context.architecture.padding_id),
        first_id_(parallel_.rank() * table_[Kind::kWeight].rows),
        carried_{context.carry.layer_inputs.first + spec.block * spec.size, spec.size},
        table_scale_(as_stored_in(context.settings.dtype, static_cast<float>(std::sqrt(spec.size)))) {
    Buffers& buffers = context.buffers;
    input_ = buffers.local_activation(Keep::kUnlessAllIsRecomputed, spec.size, DType::kF32);
    opening_ = buffers.local_activation(Keep::kUnlessAllIsRecomputed, spec.size);
    gated_ = buffers.local_activation(Keep::kUnlessAllIsRecomputed, spec.size);
    rows_ = buffers.scratch(spec.size);
    branch_ = buffers.local_scratch(context.width);
  }

  void forward(const LayerPass& pass, const Tensor& in) override {
    const Tensor input = pass[input_];
    device_.run(op::GatherRows{pass[rows_], pass.layer.weight(table_), pass.tokens.ids, first_id_});
    device_.run(op::Scale{input, parallel_.scatter(pass[rows_]), table_scale_});
    device_.run(op::Add{input, input, carried_.of(pass.microbatch.carry(), in.rows)});
    device_.run(op::Scale{input, input, kPerRootOf2});
    gate_.forward(pass, pass[opening_], in);
    device_.run(op::Activation{.out = pass[gated_], .in = pass[opening_], .function = spec_.activation, .up = input});
  }

  Tensor project_out(const LayerPass& pass) override {
    out_.forward(pass, pass[branch_], pass[gated_]);
    return pass[branch_];
  }

  Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) override {
    const Tensor d_input = pass[input_];
    device_.run(op::Copy{pass[branch_], d_out.values});
    out_.backward(pass, pass[gated_], pass[branch_], pass[gated_]);
    device_.run(op::ActivationBackward{pass[opening_], pass[gated_], pass[opening_], spec_.activation, 0, pass[input_],
                                       d_input});
    device_.run(op::Scale{carried_.of(pass.d_carry, in.rows), d_input, kPerRootOf2});
    if (const Tensor d_table = pass.layer.gradient(table_)) {
      Collectives& group = parallel_.group();
      device_.run(op::Scale{group.slice_of(pass[rows_]), d_input, kPerRootOf2 * table_scale_});
      group.wait(group.all_gather(pass[rows_]));
      if (!pass.layer.accumulates()) device_.run(op::Zero{d_table});
      device_.run(
          op::ScatterAddRows{d_table, pass[rows_], pass.tokens.ids, first_id_, padding_id_, pass.layer.dither_key()});
    }
    gate_.backward(pass, pass[branch_], pass[opening_], in);
    return pass[branch_];
  }

  bool needs_input() const override { return gate_.needs_input(); }

 private:
  static constexpr float kPerRootOf2 = std::numbers::sqrt2_v<float> / 2;

  const LayerInputSpec& spec_;
  Device& device_;
  TensorParallel& parallel_;
  ReplicatedLinear gate_;
  ReplicatedLinear out_;
  const Module& table_;
  int64_t padding_id_;
  int64_t first_id_;
  CarryLayout::Columns carried_;
  float table_scale_;
  Buffer input_;  // [L, P], as are the next two
  Buffer opening_;
  Buffer gated_;
  Buffer rows_;    // [T, P]
  Buffer branch_;  // [L, W]
};

}  // namespace

void LayerInputsSpec::declare(LayerBuilder& builder, int64_t blocks) const {
  builder.add_matrix({{projection, blocks * size}}, Site::kOther);
  builder.add_norm(norm, size);
}

void LayerInputSpec::declare(LayerBuilder& builder) const {
  const Architecture& model = builder.architecture();
  builder.add_table_slice(table, vocabulary, size, block, model.depth());
  builder.add_replicated(gate, size, model.width);
  builder.add_replicated(out, model.width, size, Site::kBranchEnd);
}

std::unique_ptr<Sublayer> LayerInputSpec::build(LayerContext& context) const {
  return std::make_unique<LayerInput>(*this, context);
}

double LayerInputSpec::weights_per_token(int64_t width) const { return static_cast<double>(2 * size * width); }

}  // namespace trireme
