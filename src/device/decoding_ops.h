#pragma once

// The ops that generate text, one token of each of N texts at a time; see ops.h for the conventions.

#include <cmath>
#include <cstdint>

#include "base/tensor.h"
#include "device/dither.h"

namespace trireme::op {

// Attention for the next token of each text, whose earlier keys and values lie in two runs of a cache's rows: its
// prompt's, which other texts may share, and then its own. The token's key and value are first stored in the last of
// its own rows. A row with none of its own is filler, and gets zeros. Scores are as in Attention.
struct CachedAttention {
  enum Column { kPromptFirst, kPromptRows, kOwnFirst, kOwnRows, kColumns };

  Tensor out;          // [N, H * D] like q
  Tensor log_sum_exp;  // [N, H] fp32
  Tensor q;            // [N, H * D]
  Tensor kv;           // [N, 2 * G * D] like q: keys, then values
  Tensor cache;        // [any, 2 * G * D] like q
  Tensor runs;         // [N, kColumns] int32
  int64_t head_size = 0;
  int64_t window = 0;
  float scale = 0;
  Tensor slopes;
  float soft_cap = 0;

  float score_scale() const { return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(head_size)); }
  constexpr int64_t heads() const { return q.cols / head_size; }
  constexpr int64_t kv_heads() const { return kv.cols / 2 / head_size; }

  // One row of `runs`.
  struct Text {
    int32_t prompt_first;
    int32_t prompt_rows;
    int32_t own_first;
    int32_t own_rows;

    constexpr int64_t length() const { return prompt_rows + own_rows; }
    constexpr int64_t first_seen(int64_t reach) const { return reach > 0 && length() > reach ? length() - reach : 0; }
    constexpr int64_t row_of(int64_t position) const {
      return position < prompt_rows ? prompt_first + position : own_first + position - prompt_rows;
    }
  };
};

// Draws a token from each row's softmax(logits / temperature), among the fewest likeliest that together reach `top_p`
// and all that tie with the last of them. It is the one with the largest logit / temperature - ln(noise), so a change
// in the logits as small as their rounding seldom changes it. A temperature of 0 takes the first of the likeliest.
struct DrawTokens {
  static constexpr int32_t kNotFinite = -1;

  Tensor ids;     // [1, N] int32; kNotFinite for a row whose logits are not all finite
  Tensor logits;  // [N, V]
  Tensor keys;    // [1, N] int32: of each row's noise
  float temperature = 1;
  float top_p = 1;

  // Uniform in (0, 1]. A token's noise is -ln(1 - this), which is exponential, and never below this.
  static constexpr float uniform(int32_t key, int64_t id) {
    return (static_cast<float>(scramble(static_cast<uint32_t>(id), static_cast<uint32_t>(key))) + 0.5F) * 0x1p-32F;
  }
};

}  // namespace trireme::op
