#include "model/layers/gated_delta.h"

#include <cmath>

#include "device/delta_scratch.h"
#include "model/layer_builder.h"
#include "model/layers/sublayer.h"

namespace trireme {
namespace {

// The tensors' names within the spec's module.
namespace delta_names {
constexpr const char* kQkv = ".in_proj_qkv";
constexpr const char* kConvolution = ".conv1d";
constexpr const char* kLogRate = ".A_log";
constexpr const char* kDecayBias = ".dt_bias";
constexpr const char* kOut = ".out_proj";
}  // namespace delta_names

// A tensor-parallel rank has G of the key heads, and their H value heads. It keeps only what took a matmul, the
// convolution or the rule to make; the backward pass makes the rest again.
class GatedDelta final : public Sublayer {
 public:
  GatedDelta(const GatedDeltaSpec& spec, LayerContext& context)
      : spec_(spec),
        device_(context.device()),
        heads_(spec.value_heads / context.parallel.degree()),
        keys_(spec.key_heads / context.parallel.degree() * spec.key_size),
        values_(heads_ * spec.value_size),
        mixed_(2 * keys_ + values_),
        in_projection_(context, spec.module + delta_names::kQkv, DropSite::kDeltaInAdapters),
        out_projection_(context, spec.module + delta_names::kOut, DropSite::kDeltaOutAdapters),
        convolution_(context.layer[spec.module + delta_names::kConvolution]),
        log_rate_(context.layer[spec.module + delta_names::kLogRate]),
        decay_bias_(context.layer[spec.module + delta_names::kDecayBias]),
        // x / sqrt(sum of x^2 + 1e-6), as an RMSNorm.
        unit_length_(context.buffers, spec.key_size, 1e-6F / static_cast<float>(spec.key_size), per_root_of_keys()),
        output_norm_(spec.norm, context.layer) {
    Buffers& buffers = context.buffers;
    const PassSettings& settings = context.settings;
    projected_ = buffers.activation(Keep::kUnlessAllIsRecomputed, mixed_ + values_ + 2 * heads_);
    convolved_ = buffers.activation(Keep::kUnlessAllIsRecomputed, mixed_);
    recalled_ = buffers.activation(Keep::kUnlessAllIsRecomputed, values_);
    activated_ = buffers.scratch(mixed_);
    directions_ = buffers.scratch(2 * keys_);
    normed_ = buffers.scratch(values_);
    gated_ = buffers.scratch(values_);
    gates_ = buffers.activation(Keep::kNever, 2 * heads_, DType::kF32);
    inverse_lengths_ = buffers.activation(Keep::kNever, 2 * keys_ / spec.key_size, DType::kF32);
    inverse_rms_ = buffers.activation(Keep::kNever, heads_, DType::kF32);
    scratch_ = buffers.flat_scratch(
        DeltaScratch::size({settings.dtype, settings.tokens, heads_, spec.key_size, spec.value_size},
                           settings.backward),
        DType::kF32);
    if (settings.backward) {
      d_mixed_ = buffers.scratch(mixed_);
      d_gates_ = buffers.activation(Keep::kNever, 2 * heads_, DType::kF32);
    }
    if (!settings.decodes()) return;
    if (spec.taps > 1) history_ = buffers.decoding_state(spec.taps - 1, mixed_);
    state_ = buffers.decoding_state(heads_ * spec.key_size, spec.value_size, DType::kF32);
  }

  void forward(const LayerPass& pass, const Tensor& in) override {
    in_projection_.forward(pass, pass[projected_], in);
    if (state_) return continue_texts(pass);
    device_.run(op::CausalConv{pass[convolved_], mixed_of(pass[projected_]), pass.layer.weight(convolution_),
                               pass.tokens.positions});
    prepare_rule(pass);
    device_.run(rule(pass));
  }

  Tensor project_out(const LayerPass& pass) override {
    gate_output(pass);
    return out_projection_.forward(pass, pass[gated_]);
  }

  // Most gradients overwrite the values that they are made from.
  Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) override {
    const Tensor projected = pass[projected_];
    const Tensor d_values = pass[gated_];
    const Tensor d_mixed = pass[d_mixed_];
    gate_output(pass);
    out_projection_.backward(pass, d_values, d_out, pass[gated_]);
    const Tensor z = projected.col_range(mixed_, values_);
    device_.run(op::ActivationBackward{z, d_values, z, op::Function::kSilu, 0, pass[normed_], d_values});
    device_.run(output_norm_.backward(pass.layer, norm_output(pass), d_values, d_values));

    prepare_rule(pass);
    device_.run(op::DeltaRuleBackward{d_mixed.col_range(0, keys_), d_mixed.col_range(keys_, keys_),
                                      d_mixed.col_range(2 * keys_, values_), pass[d_gates_], d_values, rule(pass)});
    const op::DeltaGates gates = open_gates(pass);
    device_.run(op::DeltaGatesBackward{gates.in, pass.layer.gradient(log_rate_), pass.layer.gradient(decay_bias_),
                                       pass[d_gates_], gates});
    device_.run(FixedNorm::backward(norm_lengths(pass), d_mixed.col_range(0, 2 * keys_)));
    device_.run(op::ActivationBackward{d_mixed, d_mixed, pass[convolved_], op::Function::kSilu});

    if (const Tensor d_taps = pass.layer.gradient(convolution_)) {
      if (!pass.layer.accumulates()) device_.run(op::Zero{d_taps});
      device_.run(op::CausalConvGradient{d_taps, d_mixed, mixed_of(projected), pass.tokens.positions});
    }
    device_.run(op::CausalConv{
        mixed_of(projected), d_mixed, pass.layer.weight(convolution_), pass.tokens.positions, {}, /*backward=*/true});
    return in_projection_.backward(pass, projected, in);
  }

  bool needs_input() const override { return in_projection_.needs_input(); }

 private:
  float per_root_of_keys() const { return 1 / std::sqrt(static_cast<float>(spec_.key_size)); }
  Tensor mixed_of(const Tensor& projected) const { return projected.col_range(0, mixed_); }

  void continue_texts(const LayerPass& pass) {
    for (const Continuation& text : pass.tokens.continuations) {
      const Tensor unmixed = mixed_of(pass[projected_]).row_range(text.first, text.count);
      const Tensor history = pass.buffers.slot_of(history_, text.slot);
      device_.run(op::CausalConv{pass[convolved_].row_range(text.first, text.count), unmixed,
                                 pass.layer.weight(convolution_),
                                 pass.tokens.positions.col_range(text.first, text.count), history});
      remember(history, unmixed);
    }
    pass.clear_filler(pass[convolved_]);
    prepare_rule(pass);
    for (int64_t i = 0; const Continuation& text : pass.tokens.continuations) {
      op::DeltaRule own = rule(pass);
      for (Tensor* t : {&own.out, &own.q, &own.k, &own.v, &own.gates}) *t = t->row_range(text.first, text.count);
      own.sample_starts = own.sample_starts.col_range(2 * i++, 2);
      own.state = pass.buffers.slot_of(state_, text.slot);
      if (text.past == 0) device_.run(op::Zero{own.state});
      device_.run(own);
    }
    pass.clear_filler(pass[recalled_]);
  }

  // Keeps the last rows that the convolution has read. With few new ones, some come from the history itself.
  void remember(const Tensor& history, const Tensor& unmixed) {
    for (int64_t row = 0; row < history.rows; ++row) {
      const int64_t from = row + unmixed.rows - history.rows;
      device_.run(op::Copy{history.row_range(row, 1),
                           from < 0 ? history.row_range(history.rows + from, 1) : unmixed.row_range(from, 1)});
    }
  }

  void prepare_rule(const LayerPass& pass) {
    device_.run(op::Activation{pass[activated_], pass[convolved_], op::Function::kSilu});
    device_.run(norm_lengths(pass));
    device_.run(open_gates(pass));
  }

  void gate_output(const LayerPass& pass) {
    device_.run(norm_output(pass));
    device_.run(
        op::Activation{.out = pass[gated_], .in = pass[projected_].col_range(mixed_, values_), .up = pass[normed_]});
  }

  op::Norm norm_lengths(const LayerPass& pass) const {
    return unit_length_.forward(pass[directions_], pass[inverse_lengths_], pass[activated_].col_range(0, 2 * keys_));
  }
  op::Norm norm_output(const LayerPass& pass) const {
    return output_norm_.forward(pass.layer, pass[normed_], pass[inverse_rms_], pass[recalled_]);
  }
  op::DeltaGates open_gates(const LayerPass& pass) const {
    return {pass[gates_], pass[projected_].col_range(mixed_ + values_, 2 * heads_), pass.layer.weight(log_rate_),
            pass.layer.weight(decay_bias_)};
  }

  op::DeltaRule rule(const LayerPass& pass) const {
    return {.out = pass[recalled_],
            .q = pass[directions_].col_range(0, keys_),
            .k = pass[directions_].col_range(keys_, keys_),
            .v = pass[activated_].col_range(2 * keys_, values_),
            .gates = pass[gates_],
            .sample_starts = pass.tokens.sample_starts,
            .key_size = spec_.key_size,
            .scale = per_root_of_keys(),
            .scratch = pass[scratch_]};
  }

  const GatedDeltaSpec& spec_;
  Device& device_;
  int64_t heads_;
  int64_t keys_;    // G * K
  int64_t values_;  // H * V
  int64_t mixed_;   // the queries, keys and values
  ColumnParallelLinear in_projection_;
  RowParallelLinear out_projection_;
  const Module& convolution_;
  const Module& log_rate_;
  const Module& decay_bias_;
  FixedNorm unit_length_;
  Norm output_norm_;

  Buffer projected_;   // [T, mixed + H * V + 2H]: q, k, v, then z, b and a
  Buffer convolved_;   // [T, mixed]
  Buffer activated_;   // [T, mixed]
  Buffer directions_;  // [T, 2 * G * K]: the queries and keys, of length 1
  Buffer inverse_lengths_;
  Buffer gates_;
  Buffer recalled_;  // [T, H * V], as are the next two: the rule's output
  Buffer normed_;
  Buffer gated_;
  Buffer inverse_rms_;
  Buffer scratch_;
  Buffer d_mixed_;
  Buffer d_gates_;
  Tensor history_;  // when decoding, for each slot, as in op::CausalConv and op::DeltaRule
  Tensor state_;
};

}  // namespace

void GatedDeltaSpec::declare(LayerBuilder& builder) const {
  const int64_t keys = key_heads * key_size;
  const int64_t values = value_heads * value_size;
  const auto qkv_of = [&](const std::string& name) {
    return LayerBuilder::Parts{{name, keys, "q"}, {name, keys, "k"}, {name, values, "v"}};
  };
  LayerBuilder::Parts parts = qkv_of(module + delta_names::kQkv);
  parts.push_back({module + ".in_proj_z", values});
  parts.push_back({module + ".in_proj_b", value_heads});
  parts.push_back({module + ".in_proj_a", value_heads});
  builder.add_column_parallel(parts, /*with_bias=*/false);
  builder.add_convolution(qkv_of(module + delta_names::kConvolution), taps);
  builder.add_vector(module + delta_names::kLogRate, value_heads, Split::kRows, 0, Site::kDecayRate);
  builder.add_vector(module + delta_names::kDecayBias, value_heads, Split::kRows, 1);
  builder.add_norm(norm, value_size);
  builder.add_row_parallel(module + delta_names::kOut, values, /*with_bias=*/false);
}

std::unique_ptr<Sublayer> GatedDeltaSpec::build(LayerContext& context) const {
  return std::make_unique<GatedDelta>(*this, context);
}

double GatedDeltaSpec::weights_per_token(int64_t width) const {
  return static_cast<double>(2 * key_heads * key_size + value_heads * (3 * value_size + 2)) *
         static_cast<double>(width);
}

double GatedDeltaSpec::mixing_flops(int64_t length) const {
  return static_cast<double>(length * value_heads * op::DeltaRule::flops(key_size, value_size));
}

}  // namespace trireme
