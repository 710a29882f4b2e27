#include "model/layers/attention.h"

#include <algorithm>
#include <utility>

#include "model/layer_builder.h"
#include "model/layers/sublayer.h"

namespace trireme {
namespace {

using Sharing = AttentionSpec::Sharing;

// How many tensor-parallel ranks hold each KV head.
int copies_of_kv(const AttentionSpec& spec, int degree) {
  return std::max(1, static_cast<int>(degree / spec.kv_heads));
}

// A tensor-parallel rank has H of the heads and G of the KV heads. Where it shares one with other ranks, it makes its
// own heads' terms of that one's gradients.
class Attention final : public Sublayer {
 public:
  Attention(const AttentionSpec& spec, LayerContext& context)
      : spec_(spec),
        device_(context.device()),
        heads_(spec.heads / context.parallel.degree()),
        kv_heads_(divide_up(spec.kv_heads, context.parallel.degree())),
        first_head_(context.parallel.rank() * heads_),
        queries_(heads_ * spec.head_size),
        keys_(kv_heads_ * spec.head_size),
        gates_(spec.gates_output ? queries_ : 0),
        projected_(gates_ + queries_ + (spec.modules.key.empty() ? 0 : keys_) +
                   (spec.modules.value.empty() ? 0 : keys_)),
        sinks_(context.layer[spec.sinks]),
        qkv_projection_(context, spec.modules.query, DropSite::kQkvAdapters),
        out_projection_(context, spec.modules.out, DropSite::kAttentionOutAdapters) {
    if (spec.query_norm) query_norm_.emplace(*spec.query_norm, context.layer);
    if (spec.key_norm) key_norm_.emplace(*spec.key_norm, context.layer);
    if (spec.norms_values) value_norm_.emplace(context.buffers, spec.head_size, spec.key_norm->epsilon);
    if (spec.sharing != Sharing::kNone) shared_kv_ = context.carry.shared_kv[spec.shared_kv];
    reserve_activations(context.buffers);
    reserve_constants(context.buffers, context.settings.positions);
    if (context.settings.backward) reserve_scratch(context.buffers, context.settings);
    if (context.settings.decodes()) cache_ = context.buffers.decoding_cache(2 * keys_);
  }

  void forward(const LayerPass& pass, const Tensor& in) override {
    const Tensor qkv = qkv_of(pass[qkv_]);
    qkv_projection_.forward(pass, pass[qkv_].col_range(0, projected_), in);
    if (spec_.qkv_limit > 0) device_.run(op::Activation{qkv, qkv, op::Function::kClamp, spec_.qkv_limit});
    if (has_keys_as_values()) device_.run(op::Copy{values_of(qkv), keys_of(qkv)});
    if (query_norm_) {
      device_.run(op::Copy{pass[unnormed_], qkv.col_range(0, unnormed_.cols)});
      device_.run(norm_queries(pass));
    }
    if (key_norm_) device_.run(norm_keys(pass));
    if (value_norm_) device_.run(norm_values(pass));
    rotate(pass, qkv, /*backward=*/false);
    const Tensor own = keys_and_values_of(qkv);
    if (spec_.sharing == Sharing::kLends) device_.run(op::Copy{shared_kv_.of(pass.microbatch.carry()), own});
    if (spec_.sharing == Sharing::kBorrows) device_.run(op::Copy{own, shared_kv_.of(pass.microbatch.carry())});
    cache_ ? continue_texts(pass, own) : device_.run(attention(pass, own));
    if (!spec_.sinks.empty()) device_.run(add_sinks(pass));
    recompute_cheap_part(pass);
  }

  Tensor project_out(const LayerPass& pass) override { return out_projection_.forward(pass, output(pass)); }

  void recompute_cheap_part(const LayerPass& pass) override {
    if (gated_)
      device_.run(op::Activation{
          .out = pass[gated_], .in = gates_of(pass[qkv_]), .function = op::Function::kSigmoid, .up = pass[attended_]});
  }

  Tensor backward(const LayerPass& pass, const StreamGradient& d_out, const Tensor& in) override {
    const Tensor qkv = qkv_of(pass[qkv_]);
    const Tensor d_qkv = qkv_of(pass[d_qkv_]);
    const Tensor d_attended = pass[d_attended_];
    out_projection_.backward(pass, d_attended, d_out, output(pass));
    if (gated_) {
      device_.run(op::ActivationBackward{gates_of(pass[d_qkv_]), d_attended, gates_of(pass[qkv_]),
                                         op::Function::kSigmoid, 0, pass[attended_], d_attended});
    }
    if (const Tensor d_sinks = pass.layer.gradient(sinks_))
      device_.run(op::SinksBackward{d_sinks, d_attended, add_sinks(pass)});
    device_.run(op::AttentionBackward{.d_q = queries_of(d_qkv),
                                      .d_k = keys_of(d_qkv),
                                      .d_v = values_of(d_qkv),
                                      .scratch = pass[scratch_],
                                      .d_out = d_attended,
                                      .forward = attention(pass, keys_and_values_of(qkv))});
    const Tensor d_own = keys_and_values_of(d_qkv);
    const Tensor d_shared = shared_kv_.of(pass.d_carry);
    if (spec_.sharing == Sharing::kLends) device_.run(op::Add{d_own, d_own, d_shared});
    if (spec_.sharing == Sharing::kBorrows) device_.run(op::Add{d_shared, d_shared, d_own});
    rotate(pass, d_qkv, /*backward=*/true);
    if (query_norm_)
      device_.run(query_norm_->backward(pass.layer, norm_queries(pass), queries_of(d_qkv), queries_of(d_qkv)));
    if (key_norm_) device_.run(key_norm_->backward(pass.layer, norm_keys(pass), keys_of(d_qkv), keys_of(d_qkv)));
    if (value_norm_) device_.run(FixedNorm::backward(norm_values(pass), values_of(d_qkv)));
    if (has_keys_as_values()) device_.run(op::Add{keys_of(d_qkv), keys_of(d_qkv), values_of(d_qkv)});
    if (spec_.qkv_limit > 0)
      device_.run(op::ActivationBackward{d_qkv, d_qkv, qkv, op::Function::kClamp, spec_.qkv_limit});
    return qkv_projection_.backward(pass, pass[d_qkv_].col_range(0, projected_), in);
  }

  bool needs_input() const override { return qkv_projection_.needs_input(); }

 private:
  void reserve_activations(Buffers& buffers) {
    constexpr Keep kKeep = Keep::kUnlessAllIsRecomputed;
    qkv_ = buffers.activation(kKeep, gates_ + queries_ + 2 * keys_);
    if (query_norm_) {
      unnormed_ = buffers.activation(kKeep, queries_ + (key_norm_ ? keys_ : 0) + (value_norm_ ? keys_ : 0));
      query_inverse_rms_ = buffers.activation(kKeep, heads_, DType::kF32);
    }
    if (key_norm_) key_inverse_rms_ = buffers.activation(kKeep, kv_heads_, DType::kF32);
    if (value_norm_) value_inverse_rms_ = buffers.activation(kKeep, kv_heads_, DType::kF32);
    gated_ = buffers.activation(out_projection_.needs_input() ? Keep::kWithoutRecomputation : Keep::kNever, gates_);
    attended_ = buffers.activation(kKeep, queries_);
    log_sum_exp_ = buffers.activation(kKeep, heads_, DType::kF32);
  }

  void reserve_constants(Buffers& buffers, int64_t positions) {
    if (const Rope& rope = spec_.rope) {
      const auto table = [&](bool of_queries) {
        return buffers.constant(std::pair(rope, of_queries), rope.table_rows(positions), rope.features(),
                                [&rope, positions, of_queries] { return rope.table(positions, of_queries); });
      };
      rope_table_ = table(false);
      if (rope.scales_queries(positions)) query_rope_table_ = table(true);
    }
    if (spec_.alibi_slopes.empty()) return;
    const auto first = spec_.alibi_slopes.begin() + first_head_;
    const std::vector<float> slopes(first, first + heads_);
    slopes_ = buffers.constant(slopes, 1, heads_, [slopes] { return std::vector(slopes); });
  }

  void reserve_scratch(Buffers& buffers, const PassSettings& settings) {
    const bool is_plain = !slopes_ && spec_.dropout == 0 && spec_.soft_cap == 0 && (spec_.causal || spec_.window == 0);
    const AttentionSizes largest{settings.dtype,  settings.tokens, heads_,    kv_heads_,
                                 spec_.head_size, is_plain,        gates_ > 0};
    d_attended_ = buffers.scratch(queries_);
    d_qkv_ = buffers.scratch(qkv_.cols);
    scratch_ = buffers.flat_scratch(attention_scratch_size(settings.attention, largest), DType::kF32);
  }

  void rotate(const LayerPass& pass, const Tensor& qkv, bool backward) {
    const auto run = [&](const Tensor& heads, const Tensor& table) {
      device_.run(op::Rope{heads, pass.tokens.positions, table, backward, spec_.head_size});
    };
    if (query_rope_table_) run(queries_of(qkv), query_rope_table_);
    const int64_t first = query_rope_table_ ? queries_ : 0;
    const int64_t end = queries_ + (spec_.sharing == Sharing::kBorrows ? 0 : keys_);
    if (rope_table_ && end > first) run(qkv.col_range(first, end - first), rope_table_);
  }

  op::Norm norm_queries(const LayerPass& pass) const {
    return query_norm_->forward(pass.layer, queries_of(qkv_of(pass[qkv_])), pass[query_inverse_rms_],
                                queries_of(pass[unnormed_]));
  }
  op::Norm norm_keys(const LayerPass& pass) const {
    return key_norm_->forward(pass.layer, keys_of(qkv_of(pass[qkv_])), pass[key_inverse_rms_],
                              keys_of(pass[unnormed_]));
  }
  op::Norm norm_values(const LayerPass& pass) const {
    return value_norm_->forward(values_of(qkv_of(pass[qkv_])), pass[value_inverse_rms_], values_of(pass[unnormed_]));
  }
  op::AddSinks add_sinks(const LayerPass& pass) const {
    return {pass[attended_], pass[log_sum_exp_], pass.layer.weight(sinks_)};
  }

  op::Attention attention(const LayerPass& pass, const Tensor& keys_and_values) const {
    return {.out = pass[attended_],
            .log_sum_exp = pass[log_sum_exp_],
            .q = queries_of(qkv_of(pass[qkv_])),
            .k = keys_and_values.col_range(0, keys_),
            .v = keys_and_values.col_range(keys_, keys_),
            .sample_starts = pass.tokens.sample_starts,
            .head_size = spec_.head_size,
            .causal = spec_.causal,
            .window = spec_.window,
            .scale = spec_.scale,
            .slopes = slopes_,
            .dropout = pass.drop_mask(spec_.dropout, DropSite::kAttention),
            .first_head = first_head_,
            .soft_cap = spec_.soft_cap};
  }

  void continue_texts(const LayerPass& pass, const Tensor& own) const {
    const Tokens& tokens = pass.tokens;
    const op::Attention all = attention(pass, own);
    if (const int64_t rows = tokens.drawn; rows > 0) {
      device_.run(op::CachedAttention{all.out.first_rows(rows), all.log_sum_exp.first_rows(rows),
                                      all.q.first_rows(rows), own.first_rows(rows), cache_,
                                      tokens.indices.view(rows, op::CachedAttention::kColumns), all.head_size,
                                      all.window, all.scale, all.slopes, all.soft_cap});
    }
    for (int64_t i = tokens.drawn; i < std::ssize(tokens.continuations); ++i) {
      const Continuation& text = tokens.continuations[i];
      const Tensor cached = cache_.row_range(text.cache_row, text.past + text.count);
      device_.run(op::Copy{cached.row_range(text.past, text.count), own.row_range(text.first, text.count)});
      op::Attention prompt = attention(pass, cached);
      for (Tensor* t : {&prompt.out, &prompt.log_sum_exp, &prompt.q}) *t = t->row_range(text.first, text.count);
      prompt.sample_starts = tokens.sample_starts.col_range(2 * i, 2);
      device_.run(prompt);
    }
    pass.clear_filler(all.out);
    pass.clear_filler(all.log_sum_exp);
  }

  bool has_keys_as_values() const { return spec_.modules.value.empty() && !spec_.modules.key.empty(); }
  Tensor output(const LayerPass& pass) const { return pass[gated_ ? gated_ : attended_]; }
  Tensor gates_of(const Tensor& all) const { return all.col_range(0, gates_); }
  Tensor qkv_of(const Tensor& all) const { return all.col_range(gates_, queries_ + 2 * keys_); }
  Tensor queries_of(const Tensor& qkv) const { return qkv.col_range(0, queries_); }
  Tensor keys_of(const Tensor& qkv) const { return qkv.col_range(queries_, keys_); }
  Tensor values_of(const Tensor& qkv) const { return qkv.col_range(queries_ + keys_, keys_); }
  Tensor keys_and_values_of(const Tensor& qkv) const { return qkv.col_range(queries_, 2 * keys_); }

  const AttentionSpec& spec_;
  Device& device_;
  int64_t heads_;
  int64_t kv_heads_;
  int64_t first_head_;
  int64_t queries_;  // H * D
  int64_t keys_;     // G * D
  int64_t gates_;
  int64_t projected_;  // the first columns of `qkv_`, which come from the projection
  const Module& sinks_;
  ColumnParallelLinear qkv_projection_;
  RowParallelLinear out_projection_;
  std::optional<Norm> query_norm_;
  std::optional<Norm> key_norm_;
  std::optional<FixedNorm> value_norm_;
  CarryLayout::Columns shared_kv_;

  Buffer qkv_;                // any gates, then [T, (H + 2G) * D] as op::Attention reads them
  Buffer unnormed_;           // those of the queries, keys and values that have norms, before them
  Buffer query_inverse_rms_;  // [T, H]
  Buffer key_inverse_rms_;    // [T, G]
  Buffer value_inverse_rms_;
  Buffer attended_;  // [T, H * D]
  Buffer gated_;
  Buffer log_sum_exp_;  // [T, H]
  Buffer d_attended_;
  Buffer d_qkv_;
  Buffer scratch_;
  Tensor rope_table_;
  Tensor query_rope_table_;  // if the queries need one of their own
  Tensor slopes_;
  Tensor cache_;  // [cache rows, 2 * G * D]: the keys and values of the texts so far, when decoding
};

}  // namespace

void AttentionSpec::declare(LayerBuilder& builder) const {
  const int copies = copies_of_kv(*this, builder.tensor_degree());
  const int64_t groups = gates_output ? heads : 0;
  LayerBuilder::Parts parts = {{.module = modules.query, .rows = heads * head_size, .label = "q", .groups = groups}};
  if (gates_output)
    parts.insert(parts.begin(),
                 {.module = modules.query, .rows = heads * head_size, .label = "gate", .groups = groups});
  if (!modules.key.empty()) parts.push_back({modules.key, kv_heads * head_size, "k", copies});
  if (!modules.value.empty()) parts.push_back({modules.value, kv_heads * head_size, "v", copies});
  builder.add_column_parallel(parts, qkv_bias);
  if (query_norm) builder.add_norm(*query_norm, head_size);
  if (key_norm) builder.add_norm(*key_norm, head_size);
  if (!sinks.empty()) builder.add_vector(sinks, heads, Split::kRows, 0);
  builder.add_row_parallel(modules.out, heads * head_size, out_bias);
}

std::unique_ptr<Sublayer> AttentionSpec::build(LayerContext& context) const {
  return std::make_unique<Attention>(*this, context);
}

double AttentionSpec::weights_per_token(int64_t width) const {
  const int64_t projected_kv = (modules.key.empty() ? 0 : kv_heads) + (modules.value.empty() ? 0 : kv_heads);
  return static_cast<double>(((gates_output ? 3 : 2) * heads + projected_kv) * head_size * width);
}

// Two matmuls: the scores, and the weighted sum of the values.
double AttentionSpec::mixing_flops(int64_t length) const {
  return 4 * static_cast<double>(heads * head_size) * static_cast<double>(op::Attention::pairs(length, causal, window));
}

}  // namespace trireme
