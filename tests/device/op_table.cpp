#include "device/op_table.h"

#include <numeric>

namespace trireme::test {
namespace {

using SetUp = std::function<void(OpBench&)>;
constexpr DType kF32 = DType::kF32;

// `count` indices that repeat and cover [low, high).
std::vector<int32_t> spread(int64_t count, int64_t low, int64_t high) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<int32_t>(low + (i * i * 7 + i * 3) % (high - low));
  return values;
}

SetUp moves(int64_t rows, int64_t cols) {
  return [=](OpBench& b) {
    const Tensor wide = b.input(kF32, rows, cols + 5);
    const Tensor narrow = b.input(rows, cols);
    b.forward = {op::Copy{b.output(rows, cols), wide.col_range(3, cols)}, op::Copy{b.output(kF32, rows, cols), narrow},
                 op::Copy{b.output(rows, cols), narrow},
                 op::Add{b.output(kF32, rows, cols), wide.col_range(1, cols), narrow},
                 op::Zero{wide.col_range(2, cols)}};
  };
}

SetUp linear(int64_t tokens, int64_t outs, int64_t ins, bool with_bias, bool wide_d_x = false) {
  return [=](OpBench& b) {
    const OpBench::Pair x{b.input(tokens, ins), b.output(wide_d_x ? kF32 : b.dtype(), tokens, ins)};
    const OpBench::Pair w{b.input(outs, ins, 0.1F), b.input(kF32, outs, ins)};
    const OpBench::Pair y{b.output(tokens, outs), b.input(tokens, outs)};
    const OpBench::Pair bias{b.input(1, outs), b.input(kF32, 1, outs)};
    b.forward = {op::Matmul{
        .out = y.value, .a = x.value, .b = w.value, .transpose_b = true, .bias = with_bias ? bias.value : Tensor{}}};
    b.backward = {
        op::Matmul{.out = x.gradient, .a = y.gradient, .b = w.value},
        op::Matmul{.out = w.gradient, .a = y.gradient, .b = x.value, .transpose_a = true, .accumulate = true}};
    b.variables = {x, w};
    b.results = {y};
    b.flops = 6.0 * static_cast<double>(tokens * outs * ins);
    if (with_bias) {
      b.backward.emplace_back(op::SumRows{bias.gradient, y.gradient});
      b.variables.push_back(bias);
    }
  };
}

// One adapter of `rank`, on the middle third of a fused projection's output.
SetUp adapter(int64_t tokens, int64_t outs, int64_t ins, int64_t rank) {
  return [=](OpBench& b) {
    constexpr float kScale = 1.5F;
    const auto middle = [&](const Tensor& t) { return t.col_range(outs, outs); };
    const OpBench::Pair x{b.input(tokens, ins), b.input(tokens, ins)};
    const OpBench::Pair down{b.input(rank, ins, 0.1F), b.input(kF32, rank, ins)};
    const OpBench::Pair up{b.input(outs, rank, 0.1F), b.input(kF32, outs, rank)};
    const OpBench::Pair thin{b.output(tokens, rank), b.output(tokens, rank)};
    const OpBench::Pair y{b.input(tokens, 3 * outs), b.input(tokens, 3 * outs)};
    b.forward = {
        op::Matmul{.out = thin.value, .a = x.value, .b = down.value, .transpose_b = true, .scale = kScale},
        op::Matmul{.out = middle(y.value), .a = thin.value, .b = up.value, .transpose_b = true, .accumulate = true}};
    b.backward = {
        op::Matmul{.out = thin.gradient, .a = middle(y.gradient), .b = up.value, .scale = kScale},
        op::Matmul{
            .out = up.gradient, .a = middle(y.gradient), .b = thin.value, .transpose_a = true, .accumulate = true},
        op::Matmul{.out = down.gradient, .a = thin.gradient, .b = x.value, .transpose_a = true, .accumulate = true},
        op::Matmul{.out = x.gradient, .a = thin.gradient, .b = down.value, .accumulate = true}};
    b.variables = {x, down, up};
    b.results = {y};
    b.flops = 6.0 * static_cast<double>(tokens * (outs + ins) * rank);
  };
}

void scaled_sum(OpBench& b) {
  b.forward = {op::Matmul{
      .out = b.input(45, 70), .a = b.input(45, 1500), .b = b.input(1500, 70), .accumulate = true, .scale = 0.02F}};
}

void strided_product(OpBench& b) {
  b.forward = {op::Matmul{.out = b.input(kF32, 19, 40).col_range(2, 35),
                          .a = b.input(23, 30).col_range(5, 19),
                          .b = b.input(35, 29).col_range(1, 23),
                          .transpose_a = true,
                          .transpose_b = true,
                          .accumulate = true}};
}

// The table is a slice, from index 2 on, of a larger one.
SetUp lookup(int64_t tokens, int64_t rows, int64_t width, int64_t skipped) {
  return [=](OpBench& b) {
    const OpBench::Pair table{b.input(rows, width), b.input(kF32, rows, width)};
    const OpBench::Pair out{b.output(kF32, tokens, width), b.input(kF32, tokens, width)};
    const Tensor ids = b.indices(spread(tokens, -1, rows + 4));
    b.forward = {op::GatherRows{out.value, table.value, ids, 2},
                 op::GatherRows{b.input(tokens, width), table.value, ids, 2, /*accumulate=*/true}};
    b.backward = {op::ScatterAddRows{table.gradient, out.gradient, ids, 2, skipped}};
    b.variables = {table};
    b.results = {out};
  };
}

// Ids of the sample and the position, as a step makes them.
DropMask drop_mask(OpBench& b, float rate, int64_t tokens) {
  std::vector<int32_t> ids(tokens);
  std::iota(ids.begin(), ids.end(), 4096);
  return {rate, 7, b.indices(ids)};
}

SetUp dropout(int64_t tokens, int64_t width, float rate) {
  return [=](OpBench& b) {
    const OpBench::Pair x{b.input(tokens, width), b.output(tokens, width)};
    const OpBench::Pair y{b.output(tokens, width), b.input(kF32, tokens, width)};
    const DropMask mask = drop_mask(b, rate, tokens);
    b.forward = {op::Dropout{y.value, x.value, mask, 5}};
    b.backward = {op::Dropout{x.gradient, y.gradient, mask, 5}};
    b.variables = {x};
    b.results = {y};
  };
}

struct NormForm {
  bool addend = false;
  bool centred = false;
  bool bias = false;
  bool in_place = false;  // of the gradient
  bool frozen = false;
  int64_t heads = 1;
};

SetUp norm(int64_t tokens, int64_t size, const NormForm& form) {
  return [=](OpBench& b) {
    const int64_t width = form.heads * size;
    const OpBench::Pair x{b.input(kF32, tokens, width, 2),
                          form.in_place ? b.output(kF32, tokens, width) : b.input(kF32, tokens, width)};
    const OpBench::Pair weight{b.input(1, size), form.frozen ? Tensor{} : b.input(kF32, 1, size)};
    const OpBench::Pair bias = form.bias ? OpBench::Pair{b.input(1, size), b.input(kF32, 1, size)} : OpBench::Pair{};
    const OpBench::Pair out{b.output(tokens, width), b.input(tokens, width)};
    const Tensor inverse_rms = b.output(kF32, tokens, form.heads);
    const Tensor sum = form.addend ? b.output(kF32, tokens, width) : Tensor{};
    const Tensor addend = form.addend ? b.input(tokens, width) : Tensor{};
    b.forward = {op::Norm{out.value, inverse_rms, sum, x.value, addend, weight.value, 1e-2F, form.centred, bias.value}};
    if (form.in_place) b.backward = {op::Copy{x.gradient, out.gradient}};
    b.backward.emplace_back(op::NormBackward{x.gradient, weight.gradient, form.in_place ? x.gradient : out.gradient,
                                             form.addend ? sum : x.value, inverse_rms, weight.value, form.centred,
                                             bias.gradient, !form.in_place});
    b.variables = {x};
    if (!form.frozen) b.variables.push_back(weight);
    if (form.bias) b.variables.push_back(bias);
    b.results = {out};
  };
}

SetUp rope(int64_t tokens, int64_t heads, int64_t size) {
  return [=](OpBench& b) {
    const int64_t width = heads * size;
    const OpBench::Pair x{b.input(tokens, width + size), b.output(tokens, width + size)};
    const OpBench::Pair y{b.output(tokens, width + size), b.input(tokens, width + size)};
    const Tensor positions = b.indices(spread(tokens, 0, 11));
    const Tensor table = b.input(kF32, 11, size);
    b.forward = {op::Copy{y.value, x.value}, op::Rope{y.value.col_range(0, width), positions, table}};
    b.backward = {op::Copy{x.gradient, y.gradient}, op::Rope{x.gradient.col_range(0, width), positions, table, true}};
    b.variables = {x};
    b.results = {y};
  };
}

struct AttentionForm {
  int64_t past = 0;
  bool causal = true;
  int64_t window = 0;
  float scale = 0;
  bool slopes = false;
  float dropout = 0;
};

SetUp attention(const std::vector<int32_t>& lengths, int64_t heads, int64_t key_heads, int64_t size,
                const AttentionForm& form = {}) {
  return [=](OpBench& b) {
    const int64_t past = form.past;
    std::vector<float> slopes(heads);
    for (int64_t h = 0; h < heads; ++h) slopes[h] = 0.3F / static_cast<float>(1 + 20 * h);
    std::vector<int32_t> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    const int64_t tokens = starts.back();
    const int64_t q_width = heads * size;
    const int64_t k_width = key_heads * size;
    const OpBench::Pair qkv{b.input(past + tokens, q_width + 2 * k_width), b.output(tokens, q_width + 2 * k_width)};
    const OpBench::Pair out{b.output(tokens, q_width), b.input(tokens, q_width)};
    const op::Attention forward{.out = out.value,
                                .log_sum_exp = b.output(kF32, tokens, heads),
                                .q = qkv.value.row_range(past, tokens).col_range(0, q_width),
                                .k = qkv.value.col_range(q_width, k_width),
                                .v = qkv.value.col_range(q_width + k_width, k_width),
                                .sample_starts = b.indices(starts),
                                .head_size = size,
                                .causal = form.causal,
                                .window = form.window,
                                .scale = form.scale,
                                .slopes = form.slopes ? b.given(kF32, 1, slopes) : Tensor{},
                                .dropout = drop_mask(b, form.dropout, tokens),
                                .first_head = 3};
    b.forward = {forward};
    if (past > 0) return;
    b.backward = {op::AttentionBackward{qkv.gradient.col_range(0, q_width), qkv.gradient.col_range(q_width, k_width),
                                        qkv.gradient.col_range(q_width + k_width, k_width),
                                        b.scratch(tokens, q_width + heads), out.gradient, forward}};
    b.variables = {qkv};
    b.results = {out};
    for (const double length : lengths)
      b.flops += (form.causal ? 7 : 14) * length * (length + 1) * static_cast<double>(q_width);
  };
}

SetUp activation(op::Function function, bool gated, int64_t tokens, int64_t width, float deviation) {
  return [=](OpBench& b) {
    constexpr float kLimit = 1.3F;  // not a bf16
    const int64_t in_width = gated ? 2 * width : width;
    const OpBench::Pair in{b.input(tokens, in_width, deviation), b.output(tokens, in_width)};
    const OpBench::Pair out{b.output(tokens, width), b.input(tokens, width)};
    b.forward = {op::Activation{out.value, in.value, function, kLimit}};
    b.backward = {op::ActivationBackward{in.gradient, out.gradient, in.value, function, kLimit}};
    b.variables = {in};
    b.results = {out};
  };
}

// Some rows are filler. With few ids, some targets lead their row.
SetUp cross_entropy(int64_t rows, int64_t ids, int64_t slices, float deviation) {
  return [=](OpBench& b) {
    const OpBench::Pair logits{b.input(rows, ids, deviation), b.output(rows, ids)};
    const Tensor targets = b.indices(spread(rows, -1, ids));
    const Tensor summaries = b.output(kF32, slices * rows, op::SummariseLogits::kColumns);
    const Tensor whole = b.output(kF32, rows, op::SummariseLogits::kColumns);
    const Tensor totals = b.input(DType::kF64, 1, op::CrossEntropy::kTotals);
    b.backward = {op::Copy{logits.gradient, logits.value}};
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t first = ids * slice / slices;
      const int64_t count = ids * (slice + 1) / slices - first;
      b.forward.emplace_back(op::SummariseLogits{summaries.row_range(slice * rows, rows),
                                                 logits.value.col_range(first, count), targets, first});
      b.backward.emplace_back(op::CrossEntropyBackward{logits.gradient.col_range(first, count), whole, targets, first});
    }
    b.forward.emplace_back(op::CrossEntropy{totals, whole, summaries, targets});
    b.variables = {logits};
    b.results = {{totals.col_range(op::CrossEntropy::kLoss, 1), {}}};
  };
}

// The piece starts inside a row of a block that is narrower than its matrix.
constexpr Dither kDither{.key = 5, .window = {.origin = 40, .cols = 37, .logical_cols = 111, .first = 9}};

void accumulate(OpBench& b) { b.forward = {op::Accumulate{b.input(1, 10007), b.input(kF32, 1, 10007), kDither}}; }

SetUp adamw(int64_t count, bool narrow_state) {
  return [=](OpBench& b) {
    const DType state = narrow_state ? b.dtype() : kF32;
    op::AdamW step{.master = b.input(state, 1, count),
                   .mean = b.input(state, 1, count, 0),
                   .variance = b.input(state, 1, count, 0),
                   .rounded = b.dtype() == kF32 ? Tensor{} : b.output(1, count),
                   .learning_rate = 0.1,
                   .beta1 = 0.9,
                   .beta2 = 0.99,
                   .epsilon = 1e-2,
                   .weight_decay = 0.3,
                   .gradient_scale = 0.5,
                   .dither = narrow_state ? kDither : Dither{}};
    for (; step.step <= 2; ++step.step) {
      step.gradient = b.input(kF32, 1, count);
      b.forward.emplace_back(op::SumSquares{b.input(DType::kF64, 1, 1), step.gradient});
      b.forward.emplace_back(step);
    }
  };
}

// The last gradients are zero, as for an id that never occurs: those weights only decay.
SetUp lion(int64_t count, bool narrow_state) {
  return [=](OpBench& b) {
    const DType state = narrow_state ? b.dtype() : kF32;
    op::Lion step{.master = b.input(state, 1, count),
                  .mean = b.input(state, 1, count, 0),
                  .rounded = b.dtype() == kF32 ? Tensor{} : b.output(1, count),
                  .learning_rate = 0.1,
                  .beta1 = 0.9,
                  .beta2 = 0.7,
                  .weight_decay = 0.3,
                  .gradient_scale = 0.5,
                  .dither = narrow_state ? kDither : Dither{}};
    for (int i = 0; i < 2; ++i) {
      step.gradient = b.input(kF32, 1, count);
      b.forward.emplace_back(op::Zero{step.gradient.col_range(count - 50, 50)});
      b.forward.emplace_back(step);
    }
  };
}

std::vector<OpCase> checked_cases() {
  using enum OpCase::Kind;
  using enum op::Function;
  return {
      {"moves", kValues, moves(131, 67)},
      {"moves_one_row", kValues, moves(1, 10007)},
      {"linear", kGradients, linear(37, 53, 29, true)},
      {"linear_one_token", kGradients, linear(1, 67, 131, false)},
      {"linear_wide_gradient", kGradients, linear(5, 4999, 19, true, true)},
      {"linear_deep", kValues, linear(2047, 401, 3, false)},
      {"linear_weight_blocks", kValues, linear(33, 601, 67, false)},
      {"linear_many_tokens", kGradients, linear(4301, 7, 17, true)},
      {"product_strided", kValues, strided_product},
      {"product_scaled", kValues, scaled_sum},
      {"adapter", kGradients, adapter(37, 53, 131, 8)},
      {"adapter_many_tokens", kValues, adapter(611, 96, 70, 3)},
      {"adapter_high_rank", kValues, adapter(70, 531, 97, 27)},
      {"lookup", kGradients, lookup(41, 13, 131, -1)},
      {"lookup_skipping", kValues, lookup(41, 13, 131, 9)},
      {"lookup_long_runs", kValues, lookup(8501, 3, 9, -1)},
      {"dropout", kGradients, dropout(13, 67, 0.3F)},
      {"dropout_off", kValues, dropout(3, 67, 0)},
      {"norm", kGradients, norm(13, 67, {})},
      {"norm_frozen", kGradients, norm(13, 67, {.frozen = true})},
      {"norm_per_head", kGradients, norm(13, 19, {.in_place = true, .heads = 3})},
      {"layer_norm", kGradients, norm(13, 67, {.centred = true})},
      {"layer_norm_after_residual", kGradients,
       norm(7, 35, {.addend = true, .centred = true, .bias = true, .in_place = true})},
      {"norm_with_residual", kGradients, norm(1, 131, {.addend = true})},
      {"norm_many_rows", kValues, norm(531, 264, {.addend = true})},
      {"norm_per_aligned_head", kValues, norm(23, 128, {.in_place = true, .heads = 3})},
      {"layer_norm_wide", kValues, norm(5, 8203, {.addend = true, .centred = true, .bias = true, .in_place = true})},
      {"rope", kGradients, rope(13, 3, 38)},
      {"rope_aligned", kValues, rope(5, 3, 128)},
      {"attention_packed", kGradients, attention({1, 7, 65, 33}, 6, 2, 10)},
      {"attention_long", kGradients, attention({3, 547}, 2, 2, 4)},
      {"attention_one_key_head", kGradients, attention({141}, 9, 1, 4)},
      {"attention_large_head", kGradients, attention({67}, 4, 1, 256)},
      {"attention_cached", kValues, attention({1}, 3, 1, 18, {.past = 300})},
      {"attention_cached_chunk", kValues, attention({70}, 2, 1, 8, {.past = 230})},
      {"attention_cached_window", kValues, attention({70}, 2, 1, 8, {.past = 330, .window = 250, .slopes = true})},
      {"attention_bidirectional", kGradients, attention({1, 7, 65, 33}, 4, 2, 10, {.causal = false, .scale = 0.7F})},
      {"attention_bidirectional_long", kGradients, attention({3, 523}, 1, 1, 4, {.causal = false, .dropout = 0.3F})},
      {"attention_window", kGradients, attention({3, 19, 601}, 2, 1, 4, {.window = 5})},
      {"attention_wide_window", kValues, attention({5, 811}, 1, 1, 4, {.window = 258})},
      {"attention_narrow_window", kValues, attention({259}, 1, 1, 4, {.window = 2})},
      {"attention_alibi", kGradients, attention({7, 291}, 3, 3, 4, {.slopes = true})},
      {"attention_dropout", kGradients, attention({7, 33, 70}, 4, 2, 6, {.dropout = 0.2F})},
      {"attention_head_32", kValues, attention({131}, 2, 2, 32, {.window = 100, .slopes = true, .dropout = 0.1F})},
      {"attention_head_64", kValues, attention({130, 17, 64}, 2, 1, 64)},
      {"attention_head_80", kValues, attention({70, 33}, 1, 1, 80, {.causal = false, .dropout = 0.1F})},
      {"attention_head_128", kValues, attention({137, 5}, 2, 1, 128)},
      {"attention_cached_head_128", kValues, attention({3}, 2, 1, 128, {.past = 100})},
      {"swiglu", kGradients, activation(kSilu, true, 7, 67, 2)},
      {"swiglu_saturated", kValues, activation(kSilu, true, 3, 67, 100)},
      {"gelu", kGradients, activation(kGelu, false, 17, 67, 2)},
      {"gelu_gated", kGradients, activation(kGelu, true, 7, 67, 2)},
      {"gelu_saturated", kValues, activation(kGelu, false, 3, 67, 100)},
      {"gelu_tanh", kGradients, activation(kGeluTanh, false, 17, 67, 2)},
      {"gelu_tanh_saturated", kValues, activation(kGeluTanh, false, 3, 67, 100)},
      {"relu", kGradients, activation(kRelu, false, 3, 19, 5)},
      {"clamp", kGradients, activation(kClamp, false, 3, 19, 2)},
      {"cross_entropy", kGradients, cross_entropy(13, 2053, 1, 3)},
      {"cross_entropy_sliced", kGradients, cross_entropy(67, 5, 3, 1)},
      {"cross_entropy_tied", kValues, cross_entropy(23, 5, 2, 0)},
      {"cross_entropy_extreme", kValues, cross_entropy(7, 131, 2, 100)},
      {"accumulate", kValues, accumulate},
      {"adamw", kValues, adamw(10007, false)},
      {"adamw_narrow_state", kValues, adamw(10007, true)},
      {"lion", kValues, lion(10007, false)},
      {"lion_narrow_state", kValues, lion(10007, true)},
  };
}

std::vector<OpCase> timed_cases() {
  using enum OpCase::Kind;
  using enum op::Function;
  return {
      {"linear_qkv", kTimed, linear(1024, 960, 576, false)},
      {"linear_out", kTimed, linear(1024, 576, 576, false)},
      {"linear_gate_up", kTimed, linear(1024, 3072, 576, false)},
      {"linear_down", kTimed, linear(1024, 576, 1536, false)},
      {"linear_head_slice", kTimed, linear(1024, 2048, 576, false, true)},
      {"attention_2x512", kTimed, attention({512, 512}, 9, 3, 64)},
      {"attention_short", kTimed, attention({131, 250, 97, 188, 163, 195}, 9, 3, 64)},
      {"attention_4096", kTimed, attention({4096}, 9, 3, 64)},
      {"lookup_1024", kTimed, lookup(1024, 49152, 576, -1)},
      {"norm_1024", kTimed, norm(1024, 576, {.addend = true})},
      {"rope_1024", kTimed, rope(1024, 12, 64)},
      {"swiglu_1024", kTimed, activation(kSilu, true, 1024, 1536, 1)},
      {"cross_entropy_slice", kTimed, cross_entropy(1024, 2048, 1, 3)},
      {"adamw_16M", kTimed, adamw(1 << 24, false)},
      {"lion_16M", kTimed, lion(1 << 24, false)},
      {"adapter_query", kTimed, adapter(1024, 576, 576, 8)},
      {"adapter_value", kTimed, adapter(1024, 192, 576, 8)},
      {"adapter_up", kTimed, adapter(1024, 1536, 576, 8)},
      {"bert_qkv", kTimed, linear(1024, 2304, 768, true)},
      {"bert_out", kTimed, linear(1024, 768, 768, true)},
      {"bert_up", kTimed, linear(1024, 3072, 768, true)},
      {"bert_down", kTimed, linear(1024, 768, 3072, true)},
      {"bert_attention", kTimed,
       attention(std::vector<int32_t>(8, 128), 12, 12, 64, {.causal = false, .dropout = 0.1F})},
      {"bert_norm", kTimed, norm(1024, 768, {.addend = true, .centred = true, .bias = true})},
      {"bert_gelu", kTimed, activation(kGelu, false, 1024, 3072, 1)},
      {"bert_dropout", kTimed, dropout(1024, 768, 0.1F)},
  };
}

}  // namespace

const std::vector<OpCase>& op_table() {
  static const std::vector<OpCase> table = [] {
    std::vector<OpCase> all = checked_cases();
    for (OpCase& timed : timed_cases()) all.push_back(std::move(timed));
    return all;
  }();
  return table;
}

}  // namespace trireme::test
