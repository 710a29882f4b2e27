#include <numeric>

#include "device/table/set_ups.h"

namespace trireme::set_ups {

SetUp linear(int64_t tokens, int64_t outs, int64_t ins, bool with_bias, bool wide_d_x) {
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

SetUp narrow_weight_gradient(int64_t tokens, int64_t outs, int64_t ins) {
  return [=](OpBench& b) {
    const Tensor d_w = b.output(outs, ins);
    for (const bool adds : {false, true}) {
      b.forward.emplace_back(op::Matmul{
          .out = d_w, .a = b.input(tokens, outs), .b = b.input(tokens, ins), .transpose_a = true, .accumulate = adds});
    }
  };
}

SetUp adapter(int64_t tokens, int64_t outs, int64_t ins, int64_t rank) {
  return [=](OpBench& b) {
    constexpr float kScale = 1.5F;
    const auto middle = [&](const Tensor& t) { return t.col_range(outs, outs); };
    const OpBench::Pair x{b.input(tokens, ins), b.input(tokens, ins)};
    const OpBench::Pair down{b.input(rank, ins, 0.1F), b.input(kF32, rank, ins)};
    const OpBench::Pair up{b.input(outs, rank, 0.1F), b.input(kF32, outs, rank)};
    const OpBench::Pair hidden{b.output(tokens, rank), b.output(tokens, rank)};
    const OpBench::Pair y{b.input(tokens, 3 * outs), b.input(tokens, 3 * outs)};
    b.forward = {
        op::Matmul{.out = hidden.value, .a = x.value, .b = down.value, .transpose_b = true, .scale = kScale},
        op::Matmul{.out = middle(y.value), .a = hidden.value, .b = up.value, .transpose_b = true, .accumulate = true}};
    b.backward = {
        op::Matmul{.out = hidden.gradient, .a = middle(y.gradient), .b = up.value, .scale = kScale},
        op::Matmul{
            .out = up.gradient, .a = middle(y.gradient), .b = hidden.value, .transpose_a = true, .accumulate = true},
        op::Matmul{.out = down.gradient, .a = hidden.gradient, .b = x.value, .transpose_a = true, .accumulate = true},
        op::Matmul{.out = x.gradient, .a = hidden.gradient, .b = down.value, .accumulate = true}};
    b.variables = {x, down, up};
    b.results = {y};
    b.flops = 6.0 * static_cast<double>(tokens * (outs + ins) * rank);
  };
}

void scaled_sum(OpBench& b) {
  b.forward = {op::Matmul{
      .out = b.input(45, 70), .a = b.input(45, 1500), .b = b.input(1500, 70), .accumulate = true, .scale = 0.02F}};
}

void strided_matmul(OpBench& b) {
  b.forward = {op::Matmul{.out = b.input(kF32, 19, 40).col_range(2, 35),
                          .a = b.input(23, 30).col_range(5, 19),
                          .b = b.input(35, 29).col_range(1, 23),
                          .transpose_a = true,
                          .transpose_b = true,
                          .accumulate = true}};
}

SetUp attention(const std::vector<int32_t>& lengths, int64_t heads, int64_t kv_heads, int64_t size,
                const AttentionForm& form) {
  return [=](OpBench& b) {
    const int64_t past = form.past;
    std::vector<float> slopes(heads);
    for (int64_t h = 0; h < heads; ++h) slopes[h] = 0.3F / static_cast<float>(1 + 20 * h);
    std::vector<int32_t> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    const int64_t tokens = starts.back();
    const int64_t q_width = heads * size;
    const int64_t k_width = kv_heads * size;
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
                                .first_head = 3,
                                .soft_cap = form.soft_cap,
                                .block = form.block};
    b.forward = {forward};
    if (past > 0) return;
    b.backward = {op::AttentionBackward{qkv.gradient.col_range(0, q_width), qkv.gradient.col_range(q_width, k_width),
                                        qkv.gradient.col_range(q_width + k_width, k_width),
                                        b.scratch(tokens, q_width + heads), out.gradient, forward}};
    b.variables = {qkv};
    b.results = {out};
    for (const double length : lengths)
      b.flops += (form.causal ? 7 : 14) * length * (length + 1) * static_cast<double>(q_width);
    if (!form.sinks) return;
    const OpBench::Pair sinks{b.input(1, heads, 2), b.input(kF32, 1, heads)};
    const op::AddSinks added{out.value, forward.log_sum_exp, sinks.value};
    b.forward.emplace_back(added);
    b.backward.emplace_back(op::SinksBackward{sinks.gradient, out.gradient, added});
    b.variables.push_back(sinks);
  };
}

}  // namespace trireme::set_ups
