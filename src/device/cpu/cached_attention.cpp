// Attention for one token of each text. A thread takes a text or one of its KV heads, and reads each key once for all
// its queries.

#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/cached_attention.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

using Text = op::CachedAttention::Text;

constexpr int64_t kKeysAtOnce = 32;

// Rows of fp32 that are whole vectors long, with zeros after their values.
HWY_INLINE void widen(float* to, const Row& from, int64_t size) {
  for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR { hn::StoreU(from.load(c), Floats(), to + c.offset); });
}

// Four keys at a time, so that their sums do not wait for each other. The rows past `count` are finite.
HWY_INLINE void score_keys(float* scores, const float* query, const Tensor& keys, int64_t count) {
  for (int64_t s = 0; s < count; s += 4) {
    const float* key = keys.row<float>(s);
    Vector sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for (int64_t d = 0; d < keys.cols; d += lanes()) {
      const Vector q = hn::LoadU(Floats(), query + d);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) sums[i] = hn::MulAdd(q, hn::LoadU(Floats(), key + i * keys.cols + d), sums[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) scores[s + i] = sum_of(sums[i]);
  }
}

// `weights` is 0 past `count`.
HWY_INLINE void add_values(float* sum, float kept, const float* weights, const Tensor& values, int64_t count) {
  for (int64_t d = 0; d < values.cols; d += lanes()) {
    const float* value = values.row<float>(0) + d;
    Vector sums[4] = {hn::Mul(hn::LoadU(Floats(), sum + d), splat(kept)), splat(0), splat(0), splat(0)};
    for (int64_t s = 0; s < count; s += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i)
        sums[i] = hn::MulAdd(splat(weights[s + i]), hn::LoadU(Floats(), value + (s + i) * values.cols), sums[i]);
    }
    hn::StoreU(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), Floats(), sum + d);
  }
}

// One step of a running softmax: turns the scores into weights, and returns the factor for what came before them.
HWY_INLINE float weigh_scores(const op::CachedAttention& op, const Tensor& scores, int64_t count, float slope,
                              int64_t distance, float& max, float& total) {
  const Row row(scores, 0);
  Vector top = splat(max);
  for_chunks(0, kKeysAtOnce, [&](Chunk c) TRIREME_VECTOR {
    Vector score = hn::Mul(row.load(c), splat(op.score_scale()));
    if (op.soft_cap > 0) score = hn::Mul(tanh_of(hn::Div(score, splat(op.soft_cap))), splat(op.soft_cap));
    score = hn::MulAdd(splat(slope), hn::Iota(Floats(), static_cast<float>(c.offset - distance)), score);
    score = keep_first(std::max<int64_t>(0, count - c.offset), score, -kInfinity);
    top = hn::Max(top, score);
    row.store(c, score);
  });
  const float kept = std::exp(max - max_of(top));
  max = max_of(top);
  Vector sum = splat(0);
  for_chunks(0, kKeysAtOnce, [&](Chunk c) TRIREME_VECTOR {
    const Vector weight = exp_of(hn::Sub(row.load(c), splat(max)));
    sum = hn::Add(sum, weight);
    row.store(c, weight);
  });
  total = total * kept + sum_of(sum);
  return kept;
}

void attend_from_cache(const op::CachedAttention& op, int64_t n, int64_t first_kv_head, int64_t kv_heads,
                       Workspace workspace) {
  const Text text = *op.runs.row<Text>(n);
  const int64_t size = op.head_size;
  const int64_t group = op.heads() / op.kv_heads();
  const int64_t first_head = first_kv_head * group;
  const int64_t heads = kv_heads * group;
  const auto zeros = [&](int64_t rows, int64_t cols) {
    const Tensor t = workspace.take(DType::kF32, rows, cols);
    std::fill_n(t.row<float>(0), t.size(), 0.0F);
    return t;
  };
  const int64_t padded = round_up(size, lanes());
  const Tensor queries = zeros(heads, padded);
  const Tensor sums = zeros(heads, padded);
  const Tensor keys = zeros(kKeysAtOnce, padded);
  const Tensor values = zeros(kKeysAtOnce, padded);
  const Tensor scores = zeros(1, kKeysAtOnce);
  auto* totals = zeros(1, heads).row<float>(0);
  auto* maxima = zeros(1, heads).row<float>(0);
  std::fill_n(maxima, heads, -kInfinity);
  for (int64_t h = 0; h < heads; ++h) widen(queries.row<float>(h), Row(op.q, n, (first_head + h) * size), size);

  const int64_t end = text.own_rows > 0 ? text.length() : 0;
  const int64_t bytes = size_of(op.kv.dtype);
  const int64_t first_value = op.kv.cols / 2;
  for (const int64_t col : {first_kv_head * size, first_value + first_kv_head * size}) {
    if (end > 0)
      std::memcpy(op.cache.row(text.row_of(end - 1)) + col * bytes, op.kv.row(n) + col * bytes,
                  kv_heads * size * bytes);
  }
  // Each head fetches a share of the next keys' rows, which then arrive while it computes.
  const auto fetch = [&](int64_t from, int64_t to) TRIREME_VECTOR {
    for (int64_t s = from; s < std::min(to, end); ++s) {
      const std::byte* row = op.cache.row(text.row_of(s)) + first_kv_head * size * bytes;
      for (const std::byte* part : {row, row + first_value * bytes}) {
        for (int64_t at = 0; at < kv_heads * size * bytes; at += 64) __builtin_prefetch(part + at);
      }
    }
  };
  for (int64_t first = text.first_seen(op.window); first < end; first += kKeysAtOnce) {
    const int64_t count = std::min(kKeysAtOnce, end - first);
    for (int64_t g = 0; g < kv_heads; ++g) {
      const int64_t col = (first_kv_head + g) * size;
      for (int64_t s = 0; s < count; ++s) {
        widen(keys.row<float>(s), Row(op.cache, text.row_of(first + s), col), size);
        widen(values.row<float>(s), Row(op.cache, text.row_of(first + s), first_value + col), size);
      }
      for (int64_t h = g * group; h < (g + 1) * group; ++h) {
        fetch(first + kKeysAtOnce * (heads + h) / heads, first + kKeysAtOnce * (heads + h + 1) / heads);
        score_keys(scores.row<float>(0), queries.row<float>(h), keys, count);
        const float slope = op.slopes ? op.slopes.row<float>(0)[first_head + h] : 0;
        const float kept = weigh_scores(op, scores, count, slope, end - 1 - first, maxima[h], totals[h]);
        add_values(sums.row<float>(h), kept, scores.row<float>(0), values, count);
      }
    }
  }
  for (int64_t h = 0; h < heads; ++h) {
    const Row out(op.out, n, (first_head + h) * size);
    const Vector factor = splat(end > 0 ? 1 / totals[h] : 0);
    for_chunks(0, size, [&](Chunk c) TRIREME_VECTOR { out.store(c, hn::Mul(Row(sums, h).load(c), factor)); });
    op.log_sum_exp.row<float>(n)[first_head + h] = end > 0 ? maxima[h] + std::log(totals[h]) : 0;
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(attend_from_cache);

void run(const op::CachedAttention& op, Workspace workspace) {
  // Whole rows of the cache come from memory faster than a head's part of each, if there are texts enough to go round.
  constexpr int64_t kMostFeatures = 1 << 16;
  const int64_t parts = op.q.rows >= 4 * int64_t{thread_count()} && op.q.cols <= kMostFeatures ? 1 : op.kv_heads();
  const int64_t kv_heads = op.kv_heads() / parts;
  std::atomic<int64_t> next = 0;
  on_each_thread([&](int thread, int threads) {
    for (int64_t task = next++; task < op.q.rows * parts; task = next++) HWY_DYNAMIC_DISPATCH(attend_from_cache)
    (op, task / parts, task % parts, kv_heads, workspace.part(thread, threads));
  });
}

}  // namespace trireme::cpu
#endif
