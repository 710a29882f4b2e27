// The ops that generate text. Both are bound by memory, and have no use for tensor cores.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

using Text = op::CachedAttention::Text;

constexpr int kCacheThreads = 128;
constexpr float kNoScore = std::numeric_limits<float>::lowest();  // unlike minus infinity, it can be subtracted

TRIREME_DEVICE Text text_of(const op::CachedAttention& op, int64_t row) {
  const int64_t at = row * op::CachedAttention::kColumns;
  return {index_at(op.runs, at), index_at(op.runs, at + 1), index_at(op.runs, at + 2), index_at(op.runs, at + 3)};
}

struct StoreInCache {
  op::CachedAttention op;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Text text = text_of(op, at.row);
    if (text.own_rows > 0) put(op.cache, at.in_row(text.row_of(text.length() - 1)), fetch(op.kv, at));
  }
};

struct CacheWork {
  op::CachedAttention op;
  float scale;
  int lanes;  // that share a key: a power of two. Each has a pack of its features, and past 256 of them a second
};

// A block takes one head of one text. Its teams of `lanes` take the keys in turn, each with a running softmax of its
// own, and are joined at the end.
template <class Form>
__global__ void __launch_bounds__(kCacheThreads) attend_from_cache(const __grid_constant__ CacheWork work) {
  const op::CachedAttention& op = work.op;
  const int64_t size = op.head_size;
  const int64_t row = blockIdx.x / op.heads();
  const int64_t head = blockIdx.x % op.heads();
  const int64_t key_col = head / (op.heads() / op.kv_heads()) * size;
  const int64_t value_col = op.kv.cols / 2 + key_col;
  const int teams = kCacheThreads / work.lanes;
  const int team = thread_in_block() / work.lanes;
  const Spot low = spot(row, int64_t{thread_in_block() % work.lanes} * kPack, size);
  const Spot high = spot(row, low.col + int64_t{work.lanes} * kPack, size);
  const auto load_head = [&](const Tensor& t, int64_t of_row, int64_t col) {
    return load_both(as<Form>(t), low.in_row(of_row).shifted(col), as<Form>(t), high.in_row(of_row).shifted(col));
  };
  const TwoPacks query = load_head(op.q, row, head * size);
  const Text text = text_of(op, row);
  const int64_t end = text.own_rows > 0 ? text.length() : 0;
  const float slope = given(op.slopes) ? float_at(op.slopes, 0, head) : 0;

  float max = kNoScore;
  float total = 0;
  TwoPacks sum{};
  for (int64_t first = text.first_seen(op.window); first < end; first += teams) {
    const int64_t position = smaller(first + team, end - 1);
    const TwoPacks key = load_head(op.cache, text.row_of(position), key_col);
    const TwoPacks value = load_head(op.cache, text.row_of(position), value_col);
    float score = 0;
    TRIREME_EACH(i, kPack) score += query.first[i] * key.first[i] + query.second[i] * key.second[i];
    score = across_lanes<Sum>(score, work.lanes) * work.scale;
    if (first + team >= end) continue;
    if (op.soft_cap > 0) score = op.soft_cap * tanhf(score / op.soft_cap);
    score -= slope * static_cast<float>(end - 1 - position);
    const float top = fmaxf(max, score);
    const float kept = fast_exp(max - top);
    const float weight = fast_exp(score - top);
    max = top;
    total = total * kept + weight;
    TRIREME_EACH(i, kPack) {
      sum.first[i] = sum.first[i] * kept + weight * value.first[i];
      sum.second[i] = sum.second[i] * kept + weight * value.second[i];
    }
  }

  const float top = across_block<Max>(max);
  const float kept = fast_exp(max - top);
  total = across_block<Sum>(low.col == 0 ? total * kept : 0);
  float* terms = shared<float>();  // [teams, size]
  TRIREME_EACH(i, kPack) {
    if (i < low.count) terms[team * size + low.col + i] = sum.first[i] * kept;
    if (i < high.count) terms[team * size + high.col + i] = sum.second[i] * kept;
  }
  __syncthreads();
  for (int64_t d = thread_in_block(); d < size; d += kCacheThreads) {
    float whole = 0;
    for (int other = 0; other < teams; ++other) whole += terms[other * size + d];
    set_element(op.out, row, head * size + d, end > 0 ? whole / total : 0);
  }
  if (thread_in_block() == 0) float_at(op.log_sum_exp, row, head) = end > 0 ? top + logf(total) : 0;
}

struct Least {
  TRIREME_DEVICE int operator()(int a, int b) const { return smaller(a, b); }
};

// Calls body(id, logit) for this thread's share of the block's row.
template <class Body>
TRIREME_DEVICE void for_each_logit(const Tensor& logits, const Body& body) {
  for (int64_t col = int64_t{threadIdx.x} * kPack; col < logits.cols; col += int64_t{blockDim.x} * kPack) {
    const Spot at = spot(blockIdx.x, col, logits.cols);
    const Pack pack = load(logits, at);
    TRIREME_EACH(i, kPack) {
      if (i < at.count) body(static_cast<int>(col) + i, pack[i]);
    }
  }
}

// The first id of the row with the largest value_of(id, logit).
template <class Value>
TRIREME_DEVICE int find_leader(const Tensor& logits, const Value& value_of) {
  constexpr int kNone = std::numeric_limits<int>::max();
  float lead = -kInfinity;
  int leader = kNone;
  for_each_logit(logits, [&](int id, float logit) {
    const float value = value_of(id, logit);
    if (value > lead) leader = id;
    lead = fmaxf(lead, value);
  });
  return across_block<Least>(across_block<Max>(lead) == lead ? leader : kNone);
}

// A block takes a row. It draws from all tokens above a floor. If the winner lies outside the nucleus, its logit
// becomes the floor and the draw is made again with the same noise, which ends at the nucleus's own winner.
__global__ void __launch_bounds__(kMostThreads) draw_tokens(const __grid_constant__ op::DrawTokens op) {
  const int64_t row = blockIdx.x;
  float zero_if_finite = 0;
  int id = find_leader(op.logits, [&](int /*id*/, float logit) {
    zero_if_finite += logit * 0;
    return logit;
  });
  if (across_block<Sum>(zero_if_finite) != 0) id = op::DrawTokens::kNotFinite;
  if (id >= 0 && op.temperature > 0) {
    const float max = element_at(op.logits, row, id);
    const float per_temperature = 1 / op.temperature;
    const int32_t key = index_at(op.keys, row);
    float floor = -kInfinity;
    const auto weight_of = [&](float logit) { return logit > floor ? fast_exp((logit - max) * per_temperature) : 0; };
    const auto mass_above_floor = [&] {
      float mass = 0;
      for_each_logit(op.logits, [&](int /*id*/, float logit) { mass += weight_of(logit); });
      return across_block<Sum>(mass);
    };
    const float nucleus = op.top_p < 1 ? op.top_p * mass_above_floor() : 0;
    do {
      id = find_leader(op.logits, [&](int each, float logit) {
        return logit > floor ? weight_of(logit) / -log1pf(-op::DrawTokens::uniform(key, each)) : -1;
      });
      floor = element_at(op.logits, row, id);
    } while (op.top_p < 1 && floor < max && mass_above_floor() >= nucleus);
  }
  if (thread_in_block() == 0) global<int32_t>(op.ids.address)[row] = id;
}

}  // namespace

void launch(const op::CachedAttention& op, const Queue& queue) {
  for_each_pack(op.kv.rows, op.kv.cols, queue, StoreInCache{op});
  int lanes = 1;
  while (lanes < kLanes && int64_t{lanes} * kPack < op.head_size) lanes *= 2;
  const int bytes = larger<int>(kJoinBytes, static_cast<int>(kCacheThreads / lanes * op.head_size * sizeof(float)));
  with_signature<Signature<BF16>>(
      {{op.q, op.cache}},
      [&]<class Form>(Signature<Form>) {
        start(attend_from_cache<Form>, op.log_sum_exp.size(), kCacheThreads, bytes, queue,
              CacheWork{op, op.score_scale(), lanes});
      },
      /*whole_packs=*/op.head_size % kPack == 0);
}

void launch(const op::DrawTokens& op, const Queue& queue) {
  const int64_t threads = smaller<int64_t>(kMostThreads, round_up(divide_up(op.logits.cols, 4 * kPack), kLanes));
  start(draw_tokens, op.logits.rows, static_cast<int>(threads), kJoinBytes, queue, op);
}

}  // namespace trireme::cuda::kernels
