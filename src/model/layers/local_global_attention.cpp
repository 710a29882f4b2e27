#include "model/layers/local_global_attention.h"

#include "model/layer_builder.h"
#include "model/layers/sublayer.h"

namespace trireme {
namespace {

constexpr int64_t kWindowInBlocks = 2;
constexpr float kFeatureFloor = 1e-4F;

class LocalGlobalAttention final : public Sublayer {
 public:
  LocalGlobalAttention(const LocalGlobalAttentionSpec& spec, LayerContext& context)
      : spec_(spec),
        device_(context.device()),
        width_((spec.global_heads + spec.local_heads) * spec.head_size),
        features_(context.layer[spec.features]),
        qkv_projection_(context, spec.modules.query, DropSite::kQkvAdapters),
        out_projection_(context, spec.modules.out, DropSite::kAttentionOutAdapters) {
    constexpr Keep kKeep = Keep::kUnlessAllIsRecomputed;
    Buffers& buffers = context.buffers;
    const PassSettings& settings = context.settings;
    qkv_ = buffers.activation(kKeep, 3 * width_);
    attended_ = buffers.activation(kKeep, width_);
    global_.statistics = buffers.activation(
        kKeep, spec.global_heads * (has_performer() ? int64_t{op::Performer::kStatistics} : 1), DType::kF32);
    local_.statistics = buffers.activation(kKeep, spec.local_heads, DType::kF32);
    if (!settings.backward) return;
    d_attended_ = buffers.scratch(width_);
    d_qkv_ = buffers.scratch(3 * width_);
    const int64_t heads = spec.global_heads + spec.local_heads;
    const AttentionSizes largest{settings.dtype, settings.tokens, heads,
                                 heads,          spec.head_size,  !has_performer() && spec.dropout == 0};
    scratch_ = buffers.flat_scratch(attention_scratch_size(settings.attention, largest), DType::kF32);
  }

  void forward(const LayerPass& pass, const Tensor& in) override {
    qkv_projection_.forward(pass, pass[qkv_], in);
    if (global_.count > 0) device_.run(has_performer() ? Op(performer(pass)) : Op(softmax(pass, global_)));
    if (local_.count > 0) device_.run(softmax(pass, local_));
  }

  Tensor project_out(const LayerPass& pass) override { return out_projection_.forward(pass, pass[attended_]); }

  Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) override {
    out_projection_.backward(pass, pass[d_attended_], d_out, pass[attended_]);
    for (const Heads* heads : {&global_, &local_}) {
      if (heads->count == 0) continue;
      const Tensor d_q = columns(pass[d_qkv_], *heads, 0);
      const Tensor d_k = columns(pass[d_qkv_], *heads, 1);
      const Tensor d_v = columns(pass[d_qkv_], *heads, 2);
      const Tensor d_attended = columns(pass[d_attended_], *heads);
      if (heads == &global_ && has_performer()) {
        device_.run(op::PerformerBackward{d_q, d_k, d_v, d_attended, performer(pass)});
      } else {
        device_.run(op::AttentionBackward{d_q, d_k, d_v, pass[scratch_], d_attended, softmax(pass, *heads)});
      }
    }
    return qkv_projection_.backward(pass, pass[d_qkv_], in);
  }

  bool needs_input() const override { return qkv_projection_.needs_input(); }

 private:
  struct Heads {
    int64_t first;
    int64_t count;
    int64_t block;      // 0 for all of the sample
    Buffer statistics;  // what their op keeps for its backward pass
  };

  bool has_performer() const { return !spec_.features.empty(); }

  // `part` chooses among queries, keys and values.
  Tensor columns(const Tensor& all, const Heads& heads, int64_t part = 0) const {
    return all.col_range(part * width_ + heads.first * spec_.head_size, heads.count * spec_.head_size);
  }

  op::Attention softmax(const LayerPass& pass, const Heads& heads) const {
    return {.out = columns(pass[attended_], heads),
            .log_sum_exp = pass[heads.statistics],
            .q = columns(pass[qkv_], heads, 0),
            .k = columns(pass[qkv_], heads, 1),
            .v = columns(pass[qkv_], heads, 2),
            .sample_starts = pass.tokens.sample_starts,
            .head_size = spec_.head_size,
            .causal = false,
            .window = heads.block > 0 ? kWindowInBlocks : 0,
            .dropout = pass.drop_mask(spec_.dropout, DropSite::kAttention),
            .first_head = heads.first,
            .block = heads.block > 0 ? heads.block : 1};
  }

  op::Performer performer(const LayerPass& pass) const {
    return {.out = columns(pass[attended_], global_),
            .statistics = pass[global_.statistics],
            .q = columns(pass[qkv_], global_, 0),
            .k = columns(pass[qkv_], global_, 1),
            .v = columns(pass[qkv_], global_, 2),
            .features = pass.layer.weight(features_).view(spec_.feature_count, spec_.head_size),
            .sample_starts = pass.tokens.sample_starts,
            .epsilon = kFeatureFloor,
            .padded_length = spec_.padded_length};
  }

  const LocalGlobalAttentionSpec& spec_;
  Device& device_;
  int64_t width_;  // of all heads
  const Module& features_;
  ColumnParallelLinear qkv_projection_;
  RowParallelLinear out_projection_;
  Heads global_{0, spec_.global_heads, 0};
  Heads local_{spec_.global_heads, spec_.local_heads, spec_.block};
  Buffer qkv_;
  Buffer attended_;
  Buffer d_attended_;
  Buffer d_qkv_;
  Buffer scratch_;
};

}  // namespace

void LocalGlobalAttentionSpec::declare(LayerBuilder& builder) const {
  const int64_t rows = (global_heads + local_heads) * head_size;
  builder.add_column_parallel({{modules.query, rows}, {modules.key, rows}, {modules.value, rows}}, /*with_bias=*/false);
  if (!features.empty()) builder.add_random_features(features, feature_count, head_size);
  builder.add_row_parallel(modules.out, rows, /*with_bias=*/true);
}

std::unique_ptr<Sublayer> LocalGlobalAttentionSpec::build(LayerContext& context) const {
  return std::make_unique<LocalGlobalAttention>(*this, context);
}

double LocalGlobalAttentionSpec::weights_per_token(int64_t width) const {
  return static_cast<double>(4 * (global_heads + local_heads) * head_size * width);
}

double LocalGlobalAttentionSpec::mixing_flops(int64_t length) const {
  const op::Attention local{.causal = false, .window = kWindowInBlocks, .block = block};
  const int64_t global =
      length * (features.empty() ? 4 * length * head_size : op::Performer::flops(feature_count, head_size));
  return static_cast<double>(global_heads * global + local_heads * 4 * head_size * local.pairs(length));
}

}  // namespace trireme
