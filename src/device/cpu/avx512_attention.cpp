#include "device/cpu/avx512_attention.h"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <tuple>
#include <utility>

#include "device/cpu/avx512_panels.h"
#include "device/cpu/packed_matmul.h"

namespace trireme::cpu::avx512 {

bool suits(const op::Attention& op) {
  return op.soft_cap == 0 && !op.slopes && op.past() == 0 && op.head_size % 16 == 0 && op.q.dtype == DType::kBF16 &&
         suits_packed_matmul({.out = op.q, .a = op.q, .b = op.q});
}

}  // namespace trireme::cpu::avx512

#ifdef __x86_64__
#include "device/cpu/avx512.h"

namespace trireme::cpu::avx512 {
namespace {

constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr int64_t kForwardKeys = 96;  // these two keep their scores in L1
constexpr int64_t kBackwardKeys = 48;

// 2^x within 3e-6, for weights that are rounded to bf16; 0 where `seen` is not set. It keeps NaN.
TRIREME_AVX512_INLINE __m512 power_of_two(__mmask16 seen, __m512 x) {
  x = _mm512_max_ps(_mm512_set1_ps(-90), x);  // so that no later product is subnormal
  const __m512 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  __m512 series = _mm512_fmadd_ps(fraction, _mm512_set1_ps(0.01353417F), _mm512_set1_ps(0.05201146F));
  series = _mm512_fmadd_ps(fraction, series, _mm512_set1_ps(0.24144276F));
  series = _mm512_fmadd_ps(fraction, series, _mm512_set1_ps(0.69300383F));
  series = _mm512_fmadd_ps(fraction, series, _mm512_set1_ps(1.0000026F));
  return _mm512_maskz_scalef_ps(seen, series, x);
}

// Which of 16 queries see each key in turn.
class Sight {
 public:
  TRIREME_AVX512_INLINE Sight(const Queries& queries, int64_t query, int64_t key) {
    const __m512i first = _mm512_loadu_si512(queries.first + query);
    offset_ = _mm512_sub_epi32(_mm512_set1_epi32(static_cast<int32_t>(key)), first);
    count_ = _mm512_sub_epi32(_mm512_loadu_si512(queries.end + query), first);
  }

  TRIREME_AVX512_INLINE __mmask16 next() {
    const __mmask16 seen = _mm512_cmplt_epu32_mask(offset_, count_);
    offset_ = _mm512_add_epi32(offset_, _mm512_set1_epi32(1));
    return seen;
  }

 private:
  __m512i offset_;
  __m512i count_;
};

// What dropout makes of 16 queries' values, for each key in turn.
template <bool kDrops>
class Dropper {
 public:
  TRIREME_AVX512_INLINE Dropper(const DropMask& mask, const Queries& queries, int64_t query, int64_t key)
      : row_keys_(_mm512_loadu_si512(queries.drop_keys + query)),
        threshold_(all(2 * mask.threshold())),
        gain_(_mm512_set1_ps(mask.gain())),
        spread_(all(static_cast<uint32_t>(key - queries.sample_start) * kScrambleSpread)) {}

  // The gain or 0.
  TRIREME_AVX512_INLINE __m512 next() {
    if (!kDrops) return _mm512_set1_ps(1);
    __m512i x = spread_ ^ row_keys_;
    spread_ = _mm512_add_epi32(spread_, all(kScrambleSpread));
    x = _mm512_mullo_epi32(x ^ _mm512_srli_epi32(x, 16), all(kScrambleMix1));
    x = _mm512_mullo_epi32(x ^ _mm512_srli_epi32(x, 15), all(kScrambleMix2));
    return _mm512_maskz_mov_ps(_mm512_cmpge_epu32_mask(x, threshold_), gain_);
  }

 private:
  static TRIREME_AVX512_INLINE __m512i all(uint32_t word) { return _mm512_set1_epi32(static_cast<int32_t>(word)); }

  __m512i row_keys_;
  __m512i threshold_;
  __m512 gain_;
  __m512i spread_;
};

// Two keys' values for 16 queries in bf16, one key after the other.
TRIREME_AVX512_INLINE __m512i rounded(__m512 first, __m512 second) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(second, first));
}

// Up to kPanelCols of the stacked queries, and the keys [first_key, end_key) that any of them sees.
struct Panel {
  Panel(const Queries& queries, int64_t first_row, int64_t least_key, int64_t most_end) : row(first_row) {
    for (int64_t i = row; i < row + kPanelCols && queries.end[i] > 0; ++i) {
      first_key = std::min<int64_t>(first_key, queries.first[i]);
      end_key = std::max<int64_t>(end_key, queries.end[i]);
      rows = round_up(i + 1 - row, kLanes);
    }
    first_key = least_key + std::max<int64_t>(0, first_key - least_key) / 2 * 2;
    end_key = std::min(end_key, most_end);
  }

  int64_t row;
  int64_t rows = 0;  // in whole vectors
  int64_t first_key = INT32_MAX;
  int64_t end_key = 0;
};

// to [cols, rows] = from [rows, cols], in fp32 and in whole squares.
TRIREME_AVX512 void transpose_floats(const Tensor& to, const Tensor& from) {
  for (int64_t row = 0; row < from.rows; row += kLanes) {
    for (int64_t col = 0; col < from.cols; col += kLanes) {
      const float* source = from.row<float>(row) + col;
      float* target = to.row<float>(col) + row;
      __m512i square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = _mm512_loadu_si512(source + i * from.stride);
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) _mm512_storeu_si512(target + i * to.stride, square[i]);
    }
  }
}

struct ForwardTile {
  Tensor scores;   // [keys, kPanelCols] fp32
  Tensor weights;  // a panel
  Tensor out;      // [D, kPanelCols] fp32
  float* max;      // of the panel's queries, times log2(e)
  float* sum;
};

template <bool kDrops>
TRIREME_AVX512 void weigh(const ForwardTile& tile, const op::Attention& op, const Queries& queries,
                          const Panel& panel) {
  const int64_t key = panel.first_key;
  const int64_t keys = panel.end_key - key;
  const __m512 scales = _mm512_set1_ps(op.score_scale() * kLog2E);
  const __m512i pairs = pairing(0, 16);
  for (int64_t lane = 0; lane < panel.rows; lane += kLanes) {
    const float* scores = tile.scores.row<float>(0) + lane;
    const __m512 old_max = _mm512_loadu_ps(tile.max + lane);
    __m512 even_max = old_max;
    __m512 odd_max = old_max;
    Sight sight(queries, panel.row + lane, key);
    for (int64_t i = 0; i < keys; i += 2) {
      even_max = _mm512_mask_max_ps(even_max, sight.next(), even_max, _mm512_load_ps(scores + i * kPanelCols) * scales);
      odd_max =
          _mm512_mask_max_ps(odd_max, sight.next(), odd_max, _mm512_load_ps(scores + (i + 1) * kPanelCols) * scales);
    }
    const __m512 max = _mm512_max_ps(even_max, odd_max);
    const __mmask16 grows = _mm512_cmp_ps_mask(max, old_max, _CMP_GT_OQ);
    __m512 sum = _mm512_loadu_ps(tile.sum + lane);
    if (grows != 0) {
      const __m512 shrink = _mm512_mask_mov_ps(_mm512_set1_ps(1), grows, power_of_two(grows, old_max - max));
      sum *= shrink;
      float* out = tile.out.row<float>(0) + lane;
      for (int64_t i = 0; i < tile.out.rows; ++i, out += kPanelCols) _mm512_store_ps(out, _mm512_load_ps(out) * shrink);
    }
    auto* weights = tile.weights.row<uint32_t>(0) + lane;
    sight = Sight(queries, panel.row + lane, key);
    Dropper<kDrops> dropper(op.dropout, queries, panel.row + lane, key);
    for (int64_t i = 0; i < keys; i += 2, scores += 2 * kPanelCols, weights += kPanelCols) {
      const __m512 even = power_of_two(sight.next(), _mm512_fmsub_ps(_mm512_load_ps(scores), scales, max));
      const __m512 odd = power_of_two(sight.next(), _mm512_fmsub_ps(_mm512_load_ps(scores + kPanelCols), scales, max));
      sum += even + odd;
      const __m512 kept_even = even * dropper.next();
      _mm512_store_si512(weights, _mm512_permutexvar_epi16(pairs, rounded(kept_even, odd * dropper.next())));
    }
    _mm512_storeu_ps(tile.max + lane, max);
    _mm512_storeu_ps(tile.sum + lane, sum);
  }
}

struct BackwardTile {
  Tensor scores;  // these two are [kBackwardKeys, kPanelCols] fp32
  Tensor d_weights;
  Tensor weights;  // these two are [keys, kPanelCols] bf16
  Tensor d_scores;
  Tensor d_scores_panel;
  float* log_sum;  // of the panel's queries, times log2(e)
  float* mean;     // of d_weights under the softmax, which equals d_out . out
};

// For `keys` from the panel's `done`-th on.
template <bool kDrops>
TRIREME_AVX512 void differentiate(const BackwardTile& tile, const op::Attention& op, const Queries& queries,
                                  const Panel& panel, int64_t done, int64_t keys) {
  const float scale = op.score_scale();
  const __m512 scales = _mm512_set1_ps(scale);
  const __m512 exponent_scales = _mm512_set1_ps(scale * kLog2E);
  const __m512i pairs = pairing(0, 16);
  const auto store = [](uint16_t* to, __m512i both) TRIREME_AVX512 {
    _mm256_storeu_epi16(to, _mm512_castsi512_si256(both));
    _mm256_storeu_epi16(to + kPanelCols, _mm512_extracti64x4_epi64(both, 1));
  };
  for (int64_t lane = 0; lane < panel.rows; lane += kLanes) {
    const __m512 log_sum = _mm512_loadu_ps(tile.log_sum + lane);
    const __m512 mean = _mm512_loadu_ps(tile.mean + lane) * scales;
    const float* scores = tile.scores.row<float>(0) + lane;
    const float* d_weights = tile.d_weights.row<float>(0) + lane;
    uint16_t* const weights = tile.weights.row<uint16_t>(done) + lane;
    uint16_t* const d_scores = tile.d_scores.row<uint16_t>(done) + lane;
    uint32_t* const paired = tile.d_scores_panel.row<uint32_t>(done) + lane;
    Sight sight(queries, panel.row + lane, panel.first_key + done);
    Dropper<kDrops> dropper(op.dropout, queries, panel.row + lane, panel.first_key + done);
    for (int64_t at = 0; at < keys * kPanelCols; at += 2 * kPanelCols) {
      __m512 weight[2];
      __m512 d_score[2];
#pragma GCC unroll 2
      for (int64_t i = 0; i < 2; ++i) {
        const __mmask16 seen = sight.next();
        const __m512 kept = dropper.next();
        weight[i] =
            power_of_two(seen, _mm512_fmsub_ps(_mm512_load_ps(scores + at + i * kPanelCols), exponent_scales, log_sum));
        d_score[i] = _mm512_maskz_mul_ps(
            seen, weight[i], _mm512_fmsub_ps(_mm512_load_ps(d_weights + at + i * kPanelCols), scales * kept, mean));
        weight[i] *= kept;
      }
      const __m512i both = rounded(d_score[0], d_score[1]);
      store(weights + at, rounded(weight[0], weight[1]));
      store(d_scores + at, both);
      _mm512_store_si512(paired + at / 2, _mm512_permutexvar_epi16(pairs, both));
    }
  }
}

TRIREME_AVX512 void describe_queries(const BackwardTile& tile, const op::Attention& op, const HeadRange& range,
                                     const Panel& panel, const Tensor& d_out) {
  int64_t token = range.first_token + panel.row / range.heads;
  int64_t head = range.first_head + panel.row % range.heads;
  for (int64_t i = 0; i < std::min(panel.rows, range.rows() - panel.row); ++i) {
    const uint16_t* out = op.out.row<uint16_t>(token) + head * op.head_size;
    const uint16_t* gradient = d_out.row<uint16_t>(panel.row + i);
    __m512 dot = _mm512_setzero_ps();
    for (int64_t at = 0; at < op.head_size; at += 2 * kLanes) {
      const __mmask32 held = first_of_32(op.head_size - at);
      dot = _mm512_dpbf16_ps(dot, reinterpret_cast<__m512bh>(_mm512_maskz_loadu_epi16(held, out + at)),
                             reinterpret_cast<__m512bh>(_mm512_maskz_loadu_epi16(held, gradient + at)));
    }
    tile.mean[i] = _mm512_reduce_add_ps(dot);
    tile.log_sum[i] = op.log_sum_exp.row<float>(token)[head] * kLog2E;
    if (++head == range.first_head + range.heads) std::tie(token, head) = std::pair(token + 1, range.first_head);
  }
}

Tensor take_panels(Workspace& workspace, int64_t depth, int64_t cols) {
  return workspace.take(DType::kBF16, depth, round_up(cols, kPanelCols));
}

}  // namespace

void attend(const op::Attention& op, const Queries& queries, int64_t kv_head, const RunningSoftmax& running,
            Workspace workspace) {
  const int64_t size = op.head_size;
  const int64_t rows = queries.q.rows;
  const Tensor q = take_panels(workspace, size, rows);
  const Tensor outs = workspace.take(DType::kF32, rows / kPanelCols * size, kPanelCols);
  const Tensor transposed_v = workspace.take(DType::kBF16, size, kForwardKeys);
  const Tensor scores = workspace.take(DType::kF32, kForwardKeys, kPanelCols);
  const Tensor weights = take_panels(workspace, kForwardKeys, kPanelCols);
  pack_panels(q, queries.q, /*is_transposed=*/true);
  std::memset(outs.row(0), 0, outs.bytes());
  std::fill_n(running.max, rows, -1e30F);
  std::fill_n(running.sum, rows, 0.0F);

  Lookahead nothing;  // fetching between the tiles gains nothing here
  const int64_t end = *std::max_element(queries.end, queries.end + rows);
  for (int64_t key = queries.first[0]; key < end; key += kForwardKeys) {
    const int64_t tile_end = std::min(end, key + kForwardKeys);
    const HeadRange next{tile_end, std::min(kForwardKeys, end - tile_end), kv_head, 1};
    for (const Tensor& t : {op.k, op.v}) prefetch(next.of(t, size));
    transpose(transposed_v, op.v.row_range(key, tile_end - key).col_range(kv_head * size, size));
    for (int64_t row = 0; row < rows; row += kPanelCols) {
      const Panel panel(queries, row, key, tile_end);
      const int64_t keys = panel.end_key - panel.first_key;
      if (keys <= 0) continue;
      const Tensor out = outs.row_range(row / kPanelCols * size, size);
      multiply(scores.first_rows(keys).col_range(0, panel.rows),
               op.k.row_range(panel.first_key, keys).col_range(kv_head * size, size),
               q.view(size, kPanelCols, row * size), false, nothing);
      (op.dropout ? weigh<true> : weigh<false>)({scores, weights, out, running.max + row, running.sum + row}, op,
                                                queries, panel);
      multiply(out.col_range(0, panel.rows), transposed_v.col_range(panel.first_key - key, round_up(keys, 2)), weights,
               true, nothing);
    }
  }
  for (int64_t row = 0; row < rows; row += kPanelCols)
    transpose_floats(running.out.row_range(row, kPanelCols), outs.row_range(row / kPanelCols * size, size));
  for (int64_t row = 0; row < rows; ++row) running.max[row] /= kLog2E;
}

void attend_backward(const op::Attention& op, const Queries& queries, const HeadRange& range, const Keys& keys,
                     const Tensor& d_out, const Tensor& d_q, Lookahead& ahead, Workspace workspace) {
  const int64_t size = op.head_size;
  const auto for_keys = [&] { return take_panels(workspace, round_up(keys.k.rows, 2), kPanelCols); };
  const auto for_scores = [&](int64_t count) { return workspace.take(DType::kF32, count, kPanelCols); };
  const BackwardTile tile{for_scores(kBackwardKeys),   for_scores(kBackwardKeys),  for_keys(), for_keys(), for_keys(),
                          for_scores(1).row<float>(0), for_scores(1).row<float>(0)};
  const Tensor transposed_d_q = for_scores(size);
  const Tensor q =
      take_panels(workspace, round_up(size, kPanelCols), kPanelCols);  // these two serve in both orientations
  const Tensor gradient = take_panels(workspace, round_up(size, kPanelCols), kPanelCols);

  for (int64_t row = 0; row < queries.q.rows; row += kPanelCols) {
    const Panel panel(queries, row, keys.first, keys.first + keys.k.rows);
    const int64_t count = panel.end_key - panel.first_key;
    const int64_t first = panel.first_key - keys.first;
    if (count <= 0) {
      std::memset(d_q.row(row), 0, d_q.row_range(row, kPanelCols).bytes());
      continue;
    }
    const auto pack = [&](bool is_transposed) {
      pack_panels(q, queries.q.row_range(row, panel.rows), is_transposed);
      pack_panels(gradient, d_out.row_range(row, panel.rows), is_transposed);
    };
    const auto own = [&](const Tensor& t, int64_t rows) { return t.first_rows(rows).col_range(0, panel.rows); };
    describe_queries(tile, op, range, panel, d_out);
    pack(true);
    for (int64_t done = 0; done < count; done += kBackwardKeys) {
      const int64_t some = std::min(kBackwardKeys, count - done);
      multiply(own(tile.scores, some), keys.k.row_range(first + done, some), q, false, ahead);
      multiply(own(tile.d_weights, some), keys.v.row_range(first + done, some), gradient, false, ahead);
      (op.dropout ? differentiate<true> : differentiate<false>)(tile, op, queries, panel, done, some);
    }
    pack(false);
    multiply(keys.d_v.row_range(first, count), own(tile.weights, count), gradient, true, ahead);
    multiply(keys.d_k.row_range(first, count), own(tile.d_scores, count), q, true, ahead);
    multiply(own(transposed_d_q, size), keys.transposed_k.col_range(first, round_up(count, 2)), tile.d_scores_panel,
             false, ahead);
    transpose_floats(d_q.row_range(row, panel.rows), own(transposed_d_q, size));
  }
}

}  // namespace trireme::cpu::avx512
#endif
