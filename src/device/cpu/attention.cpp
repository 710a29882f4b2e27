#include "device/cpu/tiled_ops.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <thread>

#include "base/threads.h"
#include "device/cpu/attention_tiles.h"
#include "device/cpu/avx512_attention.h"
#include "device/cpu/avx512_panels.h"

namespace trireme::cpu {
namespace {

// Tiles are padded to multiples of this: few enough shapes to cache, and whole vectors on every machine.
constexpr int64_t kPadding = 32;
constexpr int64_t kKeys = 256;

// The tokens [first, last) of one sample, one KV head, and the tile that starts at token `start`.
struct Task {
  int64_t first;
  int64_t last;
  int64_t kv_head;
  int64_t start;
};

struct Tiling {
  const op::Attention& op;
  int64_t group = op.heads() / op.kv_heads();
  // A power of two that divides the key tiles, so that a query tile lies on the diagonal of exactly one. Under
  // a mask it is shorter, because half of the square at the mask's edge is wasted.
  int64_t queries = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(op::Attention::max_group(op.head_size) / group, 1, op.causal || op.window > 0 ? 64 : 128)));

  bool is_avx512 = avx512::suits(op);
  int64_t keys = kKeys;

  HeadRange queries_at(int64_t start, const Task& task) const {
    return {start, std::min(queries, task.last - start), task.kv_head * group, group};
  }
  // The first key that a query sees, in a sample that starts at `first`. All three are rows of k.
  int64_t first_key(int64_t query, int64_t first) const {
    return op.window > 0 ? first + std::max<int64_t>(0, op.first_seen(query - first)) : first;
  }
  // The end of the keys that it sees, in the sample [first, last).
  int64_t key_end(int64_t query, int64_t first, int64_t last) const {
    if (op.causal) return query + 1;
    return op.window > 0 ? std::min(last, first + op.end_seen(query - first)) : last;
  }
};

// Hands the tiles of `tile_size` tokens out to the threads, in the order of their tokens.
template <class Body>
void for_each_task(const op::Attention& op, int64_t tile_size, const Body& body) {
  const auto* starts = op.sample_starts.row<int32_t>(0);
  std::atomic<int64_t> next = 0;
  on_each_thread([&](int thread, int threads) {
    int64_t mine = next++;
    int64_t seen = 0;
    for (int64_t sample = 0; sample + 1 < op.sample_starts.cols; ++sample) {
      for (int64_t start = starts[sample]; start < starts[sample + 1]; start += tile_size) {
        for (int64_t kv_head = 0; kv_head < op.kv_heads(); ++kv_head) {
          if (seen++ != mine) continue;
          body(Task{starts[sample], starts[sample + 1], kv_head, start}, thread, threads);
          mine = next++;
        }
      }
    }
  });
}

// Where the softmax writes what it makes of `from`. In fp32 that is in place, so that the tiles stay in the cache.
Tensor in_place_or_new(const Tensor& from, DType dtype, Workspace& workspace) {
  return dtype == from.dtype ? from : workspace.take(dtype, from.rows, from.cols);
}

avx512::Queries stack_with_sight(const Tiling& tiling, const Task& task, const HeadRange& range, Workspace& workspace) {
  const int64_t rows = round_up(range.rows(), avx512::kPanelCols);
  const Tensor q = workspace.take(DType::kBF16, rows, tiling.op.head_size);
  auto* const first = workspace.take(DType::kI32, 3, rows).row<int32_t>(0);
  int32_t* const end = first + rows;
  auto* const drop_keys = reinterpret_cast<uint32_t*>(end + rows);
  stack_heads(q, tiling.op.q, range);
  std::fill_n(first, 3 * rows, 0);
  for (int64_t t = 0; t < range.tokens; ++t) {
    std::fill_n(first + t * range.heads, range.heads, tiling.first_key(range.first_token + t, task.first));
    std::fill_n(end + t * range.heads, range.heads, tiling.key_end(range.first_token + t, task.first, task.last));
  }
  const DropMask& mask = tiling.op.dropout;
  for (int64_t row = 0; mask && row < range.rows(); ++row) {
    drop_keys[row] = mask.row_key(mask.tokens.row<int32_t>(0)[range.first_token + row / range.heads],
                                  tiling.op.first_head + range.first_head + row % range.heads);
  }
  return {q, first, end, drop_keys, task.first};
}

void attend_by_tiles(const Tiling& tiling, const Task& task, const HeadRange& queries, const RunningSoftmax& running,
                     Multiplier& multiplier, Workspace workspace) {
  const op::Attention& op = tiling.op;
  const DType dtype = op.q.dtype;
  const int64_t rows = running.out.rows;
  const Tensor q = workspace.take(dtype, rows, op.head_size);
  stack_heads(q, op.q, queries);

  const int64_t first_query = op.past() + task.start;  // as a row of k
  const int64_t key_end = tiling.key_end(first_query + queries.tokens - 1, task.first, task.last);
  // Key tiles outlast a query tile and a block, so every query sees a key of the first, and its maximum is finite.
  const int64_t first_key = tiling.first_key(first_query, task.first);
  for (int64_t key = first_key; key < key_end; key += kKeys) {
    const HeadRange keys{key, std::min(kKeys, key_end - key), task.kv_head, 1};
    const int64_t cols = round_up(keys.tokens, kPadding);
    const bool first = key == first_key;
    Workspace rest = workspace;
    const Tensor k = rest.take(dtype, cols, op.head_size);
    const Tensor v = rest.take(dtype, cols, op.head_size);
    const ScoreTile tile{op, rest.take(DType::kF32, rows, cols), queries, keys, task.first};
    const Tensor weights = in_place_or_new(tile.products, dtype, rest);

    stack_heads(k, op.k, keys);
    stack_heads(v, op.v, keys);
    multiplier.run({.out = tile.products, .a = q, .b = k, .transpose_b = true}, rest);
    advance_softmax(running, weights, tile, first);
    multiplier.run({.out = running.out, .a = weights, .b = v, .accumulate = !first}, rest);
  }
}

// One tile of queries against all the keys that it sees.
void attend(const Tiling& tiling, const Task& task, Multiplier& multiplier, Workspace workspace) {
  const op::Attention& op = tiling.op;
  const HeadRange queries = tiling.queries_at(task.start, task);
  for (const Tensor& t : {op.q, op.out}) prefetch(queries.of(t, op.head_size));
  const int64_t rows = round_up(queries.rows(), tiling.is_avx512 ? avx512::kPanelCols : kPadding);
  const RunningSoftmax running{workspace.take(DType::kF32, 1, rows).row<float>(0),
                               workspace.take(DType::kF32, 1, rows).row<float>(0),
                               workspace.take(DType::kF32, rows, op.head_size)};
  if (!tiling.is_avx512) {
    attend_by_tiles(tiling, task, queries, running, multiplier, workspace);
  } else if constexpr (avx512::kIsCompiled) {
    const avx512::Queries stacked = stack_with_sight(tiling, task, queries, workspace);
    avx512::attend(op, stacked, task.kv_head, running, workspace);
  }

  for (int64_t row = 0; row < queries.rows(); ++row) {
    op.log_sum_exp.row<float>(task.start + row / tiling.group)[queries.first_head + row % tiling.group] =
        running.max[row] + std::log(running.sum[row]);
    running.sum[row] = 1 / running.sum[row];
  }
  unstack_heads(op.out, running.out, queries, running.sum);
}

// Several key tiles add to one query tile's gradient. They take turns, first key tile first, which fixes the
// order of the sum. A turn waits only for tasks that were handed out earlier, so it always comes.
class Turns {
 public:
  explicit Turns(const op::AttentionBackward& op)
      : counters_(op.scratch.view(op.d_q.rows, op.forward.kv_heads(), op.d_q.size())) {
    std::fill_n(counters_.row<int32_t>(0), counters_.size(), 0);
  }

  template <class Body>
  void take(int64_t token, int64_t kv_head, int64_t turn, const Body& body) {
    const std::atomic_ref<int32_t> counter(counters_.row<int32_t>(token)[kv_head]);
    while (counter.load(std::memory_order_acquire) != turn && !abandoned_) std::this_thread::yield();
    body();
    counter.fetch_add(1, std::memory_order_release);
  }

  // After a failure, so that no thread waits for the failed one.
  void abandon() { abandoned_ = true; }

 private:
  Tensor counters_;
  std::atomic<bool> abandoned_ = false;
};

// Stacked, and padded.
struct KeyTile {
  HeadRange range;
  Tensor k;
  Tensor v;
  Tensor d_k;
  Tensor d_v;
};

void differentiate_tile(const op::AttentionBackward& op, const Task& task, const HeadRange& queries,
                        const KeyTile& keys, int64_t seen_end, const Tensor& d_q, Multiplier& multiplier,
                        Workspace rest) {
  const DType dtype = op.forward.q.dtype;
  const int64_t rows = d_q.rows;
  const int64_t cols = std::min(keys.k.rows, round_up(seen_end - task.start, kPadding));
  const Tensor q = rest.take(dtype, rows, d_q.cols);
  const ScoreTile tile{op.forward, rest.take(DType::kF32, rows, cols), queries, keys.range, task.first};
  const Tensor d_weights = rest.take(DType::kF32, rows, cols);
  const SoftmaxGradient softmax{.weights = in_place_or_new(tile.products, dtype, rest),
                                .d_products = in_place_or_new(d_weights, dtype, rest),
                                .d_weights = d_weights,
                                .d_out = rest.take(dtype, rows, d_q.cols)};
  stack_heads(q, op.forward.q, queries);
  stack_heads(softmax.d_out, op.d_out, queries);

  multiplier.run({.out = tile.products, .a = q, .b = keys.k.first_rows(cols), .transpose_b = true}, rest);
  multiplier.run({.out = softmax.d_weights, .a = softmax.d_out, .b = keys.v.first_rows(cols), .transpose_b = true},
                 rest);
  differentiate_softmax(softmax, tile);
  multiplier.run({keys.d_v.first_rows(cols), softmax.weights, softmax.d_out, true, false, true}, rest);
  multiplier.run({keys.d_k.first_rows(cols), softmax.d_products, q, true, false, true}, rest);
  multiplier.run({.out = d_q, .a = softmax.d_products, .b = keys.k.first_rows(cols)}, rest);
}

// One tile of keys against all the queries that see it.
void attend_backward(const op::AttentionBackward& op, const Tiling& tiling, const Task& task, Turns& turns,
                     Multiplier& multiplier, Workspace workspace) {
  const op::Attention& forward = op.forward;
  const DType dtype = forward.q.dtype;
  const int64_t size = forward.head_size;
  const int64_t count = std::min(tiling.keys, task.last - task.start);
  const auto take = [&](DType type) { return workspace.take(type, round_up(count, kPadding), size); };
  const KeyTile keys{
      {task.start, count, task.kv_head, 1}, take(dtype), take(dtype), take(DType::kF32), take(DType::kF32)};
  const Tensor transposed_k = tiling.is_avx512 ? workspace.take(dtype, size, keys.k.rows + kPadding) : Tensor{};
  const Tensor d_q_sum = op.scratch.view(op.d_q.rows, op.d_q.cols);
  for (const Tensor& t : {forward.k, forward.v}) prefetch(keys.range.of(t, size));
  stack_heads(keys.k, forward.k, keys.range);
  stack_heads(keys.v, forward.v, keys.range);
  for (const Tensor& sum : {keys.d_k, keys.d_v}) std::memset(sum.row(0), 0, sum.bytes());
  if constexpr (avx512::kIsCompiled) {
    if (tiling.is_avx512) avx512::transpose(transposed_k, keys.k);
  }

  const int64_t key_end = task.start + count;
  const int64_t query_end =
      forward.window > 0 ? std::min(task.last, task.first + forward.end_seen(key_end - 1 - task.first)) : task.last;
  const int64_t last_start = task.start + (query_end - 1 - task.start) / tiling.queries * tiling.queries;
  const auto sees_keys = [&](int64_t start) {
    return start >= task.first &&
           tiling.key_end(std::min(start + tiling.queries, task.last) - 1, task.first, task.last) > task.start;
  };
  Lookahead ahead;
  const auto fetch_inputs = [&](int64_t start) {
    for (const Tensor& t : {forward.q, op.d_out, forward.out}) ahead.add(tiling.queries_at(start, task).of(t, size));
  };
  fetch_inputs(last_start);
  for (int64_t start = last_start; sees_keys(start); start -= tiling.queries) {
    const HeadRange queries = tiling.queries_at(start, task);
    const int64_t seen_end = tiling.key_end(start + queries.tokens - 1, task.first, task.last);

    const int64_t turn =
        (task.start - task.first) / tiling.keys - (tiling.first_key(start, task.first) - task.first) / tiling.keys;
    const Tensor& result = seen_end <= key_end ? op.d_q : d_q_sum;
    const Tensor addend = turn > 0 ? d_q_sum : Tensor{};
    ahead.finish();
    ahead.add(queries.of(result, size));
    if (addend.address != result.address) ahead.add(queries.of(addend, size));
    if (sees_keys(start - tiling.queries)) {
      fetch_inputs(start - tiling.queries);
    } else {
      for (const Tensor& t : {op.d_k, op.d_v}) ahead.add(keys.range.of(t, size));
    }
    if (!tiling.is_avx512) ahead.finish();

    Workspace rest = workspace;
    const Tensor d_q =
        rest.take(DType::kF32, round_up(queries.rows(), tiling.is_avx512 ? avx512::kPanelCols : kPadding), size);
    if (!tiling.is_avx512) {
      differentiate_tile(op, task, queries, keys, seen_end, d_q, multiplier, rest);
    } else if constexpr (avx512::kIsCompiled) {
      const avx512::Queries stacked = stack_with_sight(tiling, task, queries, rest);
      const Tensor d_out = rest.take(dtype, d_q.rows, size);
      stack_heads(d_out, op.d_out, queries);
      avx512::attend_backward(forward, stacked, queries,
                              {task.start, keys.k.first_rows(count), keys.v, transposed_k, keys.d_k, keys.d_v}, d_out,
                              d_q, ahead, rest);
    }

    turns.take(start, task.kv_head, turn, [&] { unstack_heads(result, d_q, queries, nullptr, addend); });
  }
  unstack_heads(op.d_k, keys.d_k, keys.range);
  unstack_heads(op.d_v, keys.d_v, keys.range);
}

}  // namespace

int64_t keys_in_task(const op::Attention& op, int threads) {
  constexpr int64_t kTasksEach = 3;  // under a mask, some are several times as long as others
  int64_t keys = kKeys;
  while (keys > std::max<int64_t>(kKeys / 4, Tiling{op}.queries) &&
         op.k.rows * op.kv_heads() < kTasksEach * threads * keys)
    keys /= 2;
  return keys;
}

void run(const op::Attention& op, std::span<Multiplier> per_thread, Workspace workspace) {
  const Tiling tiling{op};
  for_each_task(op, tiling.queries, [&](const Task& task, int thread, int threads) {
    attend(tiling, task, per_thread[thread], workspace.part(thread, threads));
  });
}

void run(const op::AttentionBackward& op, std::span<Multiplier> per_thread, Workspace workspace) {
  const Tiling tiling{.op = op.forward, .keys = keys_in_task(op.forward, thread_count())};
  Turns turns(op);
  for_each_task(op.forward, tiling.keys, [&](const Task& task, int thread, int threads) {
    try {
      attend_backward(op, tiling, task, turns, per_thread[thread], workspace.part(thread, threads));
    } catch (...) {
      turns.abandon();
      throw;
    }
  });
}

}  // namespace trireme::cpu
