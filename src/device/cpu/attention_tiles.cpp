#include "device/cpu/attention_tiles.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/attention_tiles.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

HWY_INLINE void zero_rows_from(const Tensor& tile, int64_t first) {
  std::memset(tile.row(first), 0, (tile.rows - first) * tile.stride * size_of(tile.dtype));
}

// Calls body(stacked row, token, head).
template <class Body>
HWY_INLINE void for_each_row(const HeadRange& range, const Body& body) {
  int64_t row = 0;
  for (int64_t token = range.first_token; token < range.first_token + range.tokens; ++token) {
    for (int64_t head = range.first_head; head < range.first_head + range.heads; ++head) body(row++, token, head);
  }
}

// How many positions the tile's first key lies before `token`.
HWY_INLINE int64_t lead_of(const ScoreTile& tile, int64_t token) {
  return tile.op.past() + token - tile.keys.first_token;
}

// How many of the tile's keys lie before the end of what `token` may see.
HWY_INLINE int64_t visible_keys(const ScoreTile& tile, int64_t token) {
  const op::Attention& op = tile.op;
  if (!op.causal && op.window == 0) return tile.keys.tokens;
  const int64_t end = op.causal ? lead_of(tile, token) + 1
                                : tile.sample_start + op.end_seen(token - tile.sample_start) - tile.keys.first_token;
  return std::clamp<int64_t>(end, 0, tile.keys.tokens);
}

HWY_INLINE DropRow dropout_of(const ScoreTile& tile, int64_t token, int64_t head) {
  return {tile.op.dropout, token, tile.op.first_head + head, tile.keys.first_token - tile.sample_start};
}

// Calls body(whole vector, how many of its lanes are visible) along a padded row.
template <class Body>
HWY_INLINE void for_visible(int64_t visible, const Body& body) {
  for_chunks(0, visible, [&](Chunk c) TRIREME_VECTOR { body(Chunk{c.offset, lanes(), true}, c); });
}

HWY_INLINE void zero_hidden(const Row& row, int64_t visible, int64_t keys) {
  for (int64_t at = round_up(visible, lanes()); at < keys; at += lanes()) row.store({at, lanes(), true}, splat(0));
}

// Writes the soft cap, ALiBi and the window into the products, in a pass of its own that other models do not pay for.
void modify_scores(const ScoreTile& tile) {
  const op::Attention& op = tile.op;
  if (!op.slopes && op.window == 0 && op.soft_cap == 0) return;
  for_each_row(tile.queries, [&](int64_t row, int64_t token, int64_t head) TRIREME_VECTOR {
    const int64_t visible = visible_keys(tile, token);
    const int64_t lead = lead_of(tile, token);
    const Row products(tile.products, row);
    if (op.soft_cap > 0) {
      const Vector cap = splat(op.soft_cap / op.score_scale());
      const Vector per_cap = splat(op.score_scale() / op.soft_cap);
      for_visible(visible, [&](Chunk c, Chunk /*seen*/) TRIREME_VECTOR {
        products.store(c, hn::Mul(tanh_of(hn::Mul(products.load(c), per_cap)), cap));
      });
    }
    if (op.slopes) {
      const Vector slope = splat(op.slopes.row<float>(0)[head] / op.score_scale());
      for_visible(visible, [&](Chunk c, Chunk /*seen*/) TRIREME_VECTOR {
        const Vector nearness = hn::Add(hn::Iota(Floats(), 0), splat(static_cast<float>(c.offset - lead)));
        products.store(c, hn::MulAdd(nearness, slope, products.load(c)));
      });
    }
    if (op.window == 0) return;
    const int64_t first_seen = tile.sample_start + op.first_seen(op.past() + token - tile.sample_start);
    std::fill_n(tile.products.row<float>(row), std::clamp<int64_t>(first_seen - tile.keys.first_token, 0, visible),
                -kInfinity);
  });
}

void stack(const Tensor& tile, const Tensor& from, const HeadRange& range) {
  const int64_t head_bytes = tile.cols * size_of(tile.dtype);
  for (int64_t t = 0; t < range.tokens; ++t) {
    std::memcpy(tile.row(t * range.heads), from.row(range.first_token + t) + range.first_head * head_bytes,
                range.heads * head_bytes);
  }
  zero_rows_from(tile, range.rows());
}

void unstack(const Tensor& to, const Tensor& tile, const HeadRange& range, const float* factors, const Tensor& addend) {
  const int64_t size = tile.cols;
  const bool has_addend = static_cast<bool>(addend);
  for_each_row(range, [&](int64_t row, int64_t token, int64_t head) TRIREME_VECTOR {
    const Row in(tile, row);
    const Row out(to, token, head * size);
    const Row other(has_addend ? addend : to, token, head * size);
    const Vector factor = splat(factors != nullptr ? factors[row] : 1);
    for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR {
      out.store(c, hn::MulAdd(in.load(c), factor, has_addend ? other.load(c) : splat(0)));
    });
  });
}

void advance(const RunningSoftmax& running, const Tensor& weights, const ScoreTile& tile, bool first) {
  const Vector scale = splat(tile.op.score_scale());
  modify_scores(tile);
  for_each_row(tile.queries, [&](int64_t row, int64_t token, int64_t head) TRIREME_VECTOR {
    const int64_t visible = visible_keys(tile, token);
    const Row products(tile.products, row);
    const Row out(weights, row);

    Vector maxima = splat(-kInfinity);
    for_visible(visible, [&](Chunk c, Chunk seen)
                             TRIREME_VECTOR { maxima = hn::Max(maxima, pad(seen, products.load(c), -kInfinity)); });
    const float old_max = first ? -kInfinity : running.max[row];
    const float max = std::max(old_max, max_of(maxima) * hn::GetLane(scale));

    const DropRow dropout = dropout_of(tile, token, head);
    Vector sums = splat(0);
    for_visible(visible, [&](Chunk c, Chunk seen) TRIREME_VECTOR {
      const Vector weight = pad(seen, exp_of(hn::MulSub(products.load(c), scale, splat(max))), 0);
      sums = hn::Add(sums, weight);
      out.store(c, hn::Mul(weight, dropout.factors(c)));
    });
    zero_hidden(out, visible, weights.cols);

    float old_sum = first ? 0 : running.sum[row];
    if (!first && max != old_max) {
      const Vector shrink = exp_of(splat(old_max - max));
      const Row values(running.out, row);
      for_chunks(0, running.out.cols,
                 [&](Chunk c) TRIREME_VECTOR { values.store(c, hn::Mul(values.load(c), shrink)); });
      old_sum *= hn::GetLane(shrink);
    }
    running.max[row] = max;
    running.sum[row] = old_sum + sum_of(sums);
  });
  zero_rows_from(weights, tile.queries.rows());
}

void differentiate(const SoftmaxGradient& gradient, const ScoreTile& tile) {
  const int64_t size = gradient.d_out.cols;
  const Vector scale = splat(tile.op.score_scale());
  const bool capped = tile.op.soft_cap > 0;
  const Vector per_cap = splat(capped ? tile.op.score_scale() / tile.op.soft_cap : 0);
  modify_scores(tile);
  for_each_row(tile.queries, [&](int64_t row, int64_t token, int64_t head) TRIREME_VECTOR {
    // The mean of d_weights under the softmax, over all keys, equals d_out . out.
    const Row out(tile.op.out, token, head * size);
    const Row d_out(gradient.d_out, row);
    Vector dot = splat(0);
    for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR { dot = hn::MulAdd(out.load(c), d_out.load(c), dot); });
    const Vector scaled_mean = hn::Mul(hn::SumOfLanes(Floats(), dot), scale);
    const Vector log_sum_exp = splat(tile.op.log_sum_exp.row<float>(token)[head]);

    const int64_t visible = visible_keys(tile, token);
    const Row products(tile.products, row);
    const Row d_weights(gradient.d_weights, row);
    const Row weights(gradient.weights, row);
    const Row d_products(gradient.d_products, row);
    const DropRow dropout = dropout_of(tile, token, head);
    for_visible(visible, [&](Chunk c, Chunk seen) TRIREME_VECTOR {
      const Vector product = products.load(c);
      const Vector weight = pad(seen, exp_of(hn::MulSub(product, scale, log_sum_exp)), 0);
      const Vector kept = dropout.factors(c);
      const Vector d_score = hn::Mul(weight, hn::MulSub(d_weights.load(c), hn::Mul(kept, scale), scaled_mean));
      weights.store(c, hn::Mul(weight, kept));
      d_products.store(c, capped ? hn::Mul(d_score, slope_of_tanh(hn::Mul(product, per_cap))) : d_score);
    });
    zero_hidden(weights, visible, tile.products.cols);
    zero_hidden(d_products, visible, tile.products.cols);
  });
  zero_rows_from(gradient.weights, tile.queries.rows());
  zero_rows_from(gradient.d_products, tile.queries.rows());
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(stack);
HWY_EXPORT(unstack);
HWY_EXPORT(advance);
HWY_EXPORT(differentiate);

void stack_heads(const Tensor& tile, const Tensor& from, const HeadRange& range) {
  HWY_DYNAMIC_DISPATCH(stack)(tile, from, range);
}

void unstack_heads(const Tensor& to, const Tensor& tile, const HeadRange& range, const float* factors,
                   const Tensor& addend) {
  HWY_DYNAMIC_DISPATCH(unstack)(to, tile, range, factors, addend);
}

void advance_softmax(const RunningSoftmax& running, const Tensor& weights, const ScoreTile& tile, bool first) {
  HWY_DYNAMIC_DISPATCH(advance)(running, weights, tile, first);
}

void differentiate_softmax(const SoftmaxGradient& gradient, const ScoreTile& tile) {
  HWY_DYNAMIC_DISPATCH(differentiate)(gradient, tile);
}

}  // namespace trireme::cpu
#endif
