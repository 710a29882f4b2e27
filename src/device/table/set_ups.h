#pragma once

// What the op table's cases are made from. Each takes its tensors from an OpBench and lists the ops to run on them.

#include <cstdint>
#include <functional>
#include <vector>

#include "device/table/op_bench.h"

namespace trireme::set_ups {

inline constexpr DType kF32 = DType::kF32;

using SetUp = std::function<void(OpBench&)>;

SetUp linear(int64_t tokens, int64_t outs, int64_t ins, bool with_bias, bool wide_d_x = false);
// The gradient of a weight that is kept in the operands' dtype: first written, then added to.
SetUp narrow_weight_gradient(int64_t tokens, int64_t outs, int64_t ins);
// One adapter of `rank`, on the middle third of a fused projection's output.
SetUp adapter(int64_t tokens, int64_t outs, int64_t ins, int64_t rank);
void scaled_sum(OpBench& b);
void strided_matmul(OpBench& b);

struct AttentionForm {
  int64_t past = 0;
  bool causal = true;
  int64_t window = 0;
  float scale = 0;
  bool slopes = false;
  float dropout = 0;
  float soft_cap = 0;
  bool sinks = false;
  int64_t block = 1;
};
SetUp attention(const std::vector<int32_t>& lengths, int64_t heads, int64_t kv_heads, int64_t size,
                const AttentionForm& form = {});

struct PerformerForm {
  int64_t heads = 1;
  int64_t size = 0;
  int64_t features = 0;
  int64_t padded_length = 0;
  float epsilon = 0;  // with any other, the gradient is not quite the function's
};

SetUp performer(const std::vector<int32_t>& lengths, const PerformerForm& form);
SetUp time2vec(int64_t tokens, int64_t width, bool cosine, int32_t latest);
// A Scale by a tensor, with both gradients.
SetUp gain(int64_t rows, int64_t cols);

struct NormForm {
  bool addend = false;
  bool centred = false;
  bool bias = false;
  bool in_place = false;  // of the gradient
  bool frozen = false;
  int64_t heads = 1;
  bool narrow = false;     // its input is in the bench's dtype, as a head's is, and so are the parameters' gradients
  bool post_norm = false;  // its output is fp32, and comes again in the bench's dtype
  bool of_branch = false;  // its output's gradient is the stream's, in fp32
  float weight_offset = 0;
};
SetUp norm(int64_t tokens, int64_t size, const NormForm& form);

SetUp dequantize(int64_t rows, int64_t cols, RowFormat format);
SetUp moves(int64_t rows, int64_t cols);
SetUp lookup(int64_t tokens, int64_t rows, int64_t width, int64_t skipped);
// The gradient of a table, added to a sum in the bench's dtype.
SetUp dithered_scatter(int64_t tokens, int64_t rows, int64_t width);
DropMask drop_mask(OpBench& b, float rate, int64_t tokens);
SetUp dropout(int64_t tokens, int64_t width, float rate);
SetUp scale(int64_t rows, int64_t cols);
// It turns the first `rotated` features of each head.
SetUp rope(int64_t tokens, int64_t heads, int64_t size, int64_t rotated);
SetUp activation(op::Function function, bool gated, int64_t tokens, int64_t width, float deviation);
SetUp cross_entropy(int64_t rows, int64_t ids, int64_t slices, float deviation, bool weighted = false,
                    float soft_cap = 0);
// The logits' rows are padded to whole packs of a GPU, as the head's are.
SetUp padded_cross_entropy(int64_t rows, int64_t ids);
// With the summary and the gradient in one op.
SetUp fused_cross_entropy(int64_t rows, int64_t ids, float soft_cap = 0);

// The function's argument and what it is multiplied by are tensors of their own.
SetUp gate(op::Function function, int64_t tokens, int64_t width);

// With a history, it continues one sample and has no backward pass.
SetUp causal_conv(const std::vector<int32_t>& lengths, int64_t channels, int64_t taps, bool history = false);
SetUp delta_gates(int64_t tokens, int64_t heads);
struct DeltaForm {
  int64_t key_heads = 1;
  int64_t heads = 1;
  int64_t key_size = 0;
  int64_t value_size = 0;
  float decay = 0.03F;  // the usual -log alpha
  bool state = false;   // as for `history`
};
SetUp delta_rule(const std::vector<int32_t>& lengths, const DeltaForm& form);

struct RouteForm {
  bool renormalise = true;
  bool extras = false;  // the experts' scales, the spread weights and a scale of the logits
};
SetUp route(int64_t tokens, int64_t experts, int64_t chosen, const RouteForm& form);
SetUp balance(const std::vector<int32_t>& lengths, int64_t experts);
struct ExpertsForm {
  int64_t experts = 0;  // on this rank, of two more in all. One of them is never chosen
  int64_t chosen = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  op::Function function = op::Function::kSilu;
  bool bias = false;
  bool narrow_gradients = false;  // which are then written, and not added to
};
// Sorting, both matmuls, the activation between them, and the sum.
SetUp experts(int64_t tokens, const ExpertsForm& form);
SetUp expert_adapter(int64_t tokens, int64_t width, int64_t rank);

// Cross-entropy's `log_probabilities`, their sums over texts, and the weights that the pairs' loss gives back.
SetUp pair_loss(int64_t pairs, op::PairLoss::Form form);
SetUp class_loss(int64_t texts, int64_t classes, op::ClassLoss::Form form, bool weighted = false);
// A classifier's mean over each text's rows.
SetUp pooling(int64_t texts, int64_t width);

// Texts of these lengths. All but the first share a prompt, and one more row is filler.
SetUp cached_attention(const std::vector<int32_t>& lengths, int64_t heads, int64_t kv_heads, int64_t size,
                       const AttentionForm& form = {});
SetUp draw_tokens(int64_t rows, int64_t ids, float temperature, float top_p);

SetUp accumulate(int64_t count);
SetUp adamw(int64_t count, bool narrow_state);
SetUp lion(int64_t count, bool narrow_state);

}  // namespace trireme::set_ups
