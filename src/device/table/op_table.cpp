#include "device/table/op_table.h"

#include <algorithm>
#include <iterator>

#include "device/table/set_ups.h"

namespace trireme {
namespace {

using namespace set_ups;

using enum OpCase::Kind;

std::vector<OpCase> matmul_and_row_cases() {
  return {
      {"moves", kValues, moves(131, 67)},
      {"moves_one_row", kValues, moves(1, 10007)},
      {"moves_aligned", kValues, moves(13, 72)},
      {"dequantize_nf4", kValues, dequantize(19, 131, {4, 6, 8})},
      {"dequantize_nf4_aligned", kValues, dequantize(5, 192, {4, 0, 6})},
      {"dequantize_fp8", kValues, dequantize(7, 131, {8, 0, 7})},
      {"dequantize_mxfp4", kValues, dequantize(7, 96, {4, 5, 0})},
      {"linear", kGradients, linear(37, 53, 29, true)},
      {"linear_one_token", kGradients, linear(1, 67, 131, false)},
      {"linear_decoding_one", kValues, linear(1, 421, 160, true)},
      {"linear_decoding_three", kValues, linear(3, 421, 160, false)},
      {"linear_decoding_many", kValues, linear(9, 421, 160, true)},
      {"linear_wide_gradient", kGradients, linear(5, 4999, 19, true, true)},
      {"linear_deep", kValues, linear(2047, 401, 3, false)},
      {"linear_weight_blocks", kValues, linear(33, 601, 67, false)},
      {"linear_many_tokens", kGradients, linear(4301, 7, 17, true)},
      {"linear_aligned", kValues, linear(48, 72, 64, true)},
      {"linear_aligned_wide_gradient", kValues, linear(24, 136, 64, false, true)},
      {"matmul_narrow_sum", kValues, narrow_weight_gradient(40, 56, 24)},
      {"matmul_narrow_sum_in_blocks", kValues, narrow_weight_gradient(33, 601, 67)},
      {"matmul_strided", kValues, strided_matmul},
      {"matmul_scaled", kValues, scaled_sum},
      {"adapter", kGradients, adapter(37, 53, 131, 8)},
      {"adapter_aligned", kValues, adapter(32, 64, 48, 8)},
      {"adapter_many_tokens", kValues, adapter(611, 96, 70, 3)},
      {"adapter_high_rank", kValues, adapter(70, 531, 97, 27)},
      {"lookup", kGradients, lookup(41, 13, 131, -1)},
      {"lookup_skipping", kValues, lookup(41, 13, 131, 9)},
      {"lookup_long_runs", kValues, lookup(8501, 3, 9, -1)},
      {"lookup_dithered", kValues, dithered_scatter(41, 13, 131)},
      {"lookup_dithered_long_runs", kValues, dithered_scatter(8501, 3, 16)},
      {"dropout_aligned", kValues, dropout(5, 72, 0.3F)},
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
      {"norm_per_aligned_head", kValues, norm(23, 128, {.in_place = true, .heads = 3, .narrow = true})},
      {"norm_aligned_wide", kValues, norm(3, 5120, {.addend = true})},
      {"layer_norm_aligned", kValues, norm(7, 72, {.addend = true, .centred = true, .bias = true})},
      {"post_norm", kGradients,
       norm(7, 35, {.addend = true, .centred = true, .bias = true, .in_place = true, .post_norm = true})},
      {"post_norm_aligned", kValues,
       norm(7, 72, {.addend = true, .centred = true, .bias = true, .in_place = true, .post_norm = true})},
      {"layer_norm_wide", kValues, norm(5, 8203, {.addend = true, .centred = true, .bias = true, .in_place = true})},
      {"norm_with_offset", kGradients, norm(13, 67, {.addend = true, .weight_offset = 1})},
      {"norm_with_offset_aligned", kValues, norm(7, 72, {.addend = true, .weight_offset = 1})},
      {"norm_of_branch", kValues,
       norm(7, 72, {.in_place = true, .narrow = true, .of_branch = true, .weight_offset = 1})},
      {"scale", kValues, scale(13, 67)},
      {"scale_aligned", kValues, scale(5, 72)},
      {"gain", kGradients, gain(13, 267)},
      {"gain_of_many_rows", kValues, gain(4111, 8)},
      {"time2vec", kGradients, time2vec(37, 19, false, 3)},
      {"time2vec_cosine", kGradients, time2vec(13, 33, true, 3)},
      {"time2vec_of_days", kValues, time2vec(41, 280, false, 17000)},
      {"rope", kGradients, rope(13, 3, 38, 38)},
      {"rope_aligned", kValues, rope(5, 3, 128, 128)},
      {"rope_partial", kGradients, rope(13, 3, 21, 16)},
      {"rope_partial_aligned", kValues, rope(5, 3, 128, 96)},
  };
}

std::vector<OpCase> mixing_cases() {
  return {
      {"attention_packed", kGradients, attention({1, 7, 65, 33}, 6, 2, 10)},
      {"attention_long", kGradients, attention({3, 547}, 2, 2, 4)},
      {"attention_one_kv_head", kGradients, attention({141}, 9, 1, 4)},
      {"attention_large_head", kGradients, attention({67}, 4, 1, 256)},
      {"attention_cached", kValues, attention({1}, 3, 1, 18, {.past = 300})},
      {"attention_cached_chunk", kValues, attention({70}, 2, 1, 8, {.past = 230})},
      {"attention_cached_window", kValues, attention({70}, 2, 1, 8, {.past = 330, .window = 250, .slopes = true})},
      {"attention_bidirectional", kGradients, attention({1, 7, 65, 33}, 4, 2, 10, {.causal = false, .scale = 0.7F})},
      {"attention_bidirectional_long", kGradients, attention({3, 523}, 1, 1, 4, {.causal = false, .dropout = 0.3F})},
      {"attention_window", kGradients, attention({3, 19, 601}, 2, 1, 4, {.window = 5})},
      {"attention_wide_window", kValues, attention({5, 811}, 1, 1, 4, {.window = 258})},
      {"attention_narrow_window", kValues, attention({259}, 1, 1, 4, {.window = 2})},
      {"attention_two_way_window", kGradients, attention({3, 19, 531}, 2, 1, 4, {.causal = false, .window = 5})},
      {"attention_wide_two_way_window", kValues, attention({5, 811}, 1, 1, 4, {.causal = false, .window = 258})},
      {"attention_two_way_window_head_64", kValues, attention({200, 17}, 1, 1, 64, {.causal = false, .window = 65})},
      {"attention_in_blocks", kGradients, attention({3, 19, 311}, 2, 2, 4, {.causal = false, .window = 2, .block = 7})},
      {"attention_in_blocks_head_28", kValues,
       attention({300, 37}, 2, 2, 28, {.causal = false, .window = 2, .dropout = 0.1F, .block = 38})},
      {"attention_in_long_blocks", kValues, attention({531}, 1, 1, 4, {.causal = false, .window = 2, .block = 127})},
      {"performer", kGradients, performer({1, 7, 141}, {2, 6, 19, 20})},
      {"performer_head_28", kValues, performer({131, 5}, {3, 28, 140, 131, 1e-4F})},
      {"performer_head_50", kValues, performer({35}, {1, 50, 32, 0, 1e-4F})},
      {"attention_capped", kGradients, attention({7, 291}, 2, 1, 4, {.window = 100, .soft_cap = 1.5F})},
      {"attention_capped_with_dropout", kValues, attention({7, 70}, 2, 1, 6, {.dropout = 0.2F, .soft_cap = 1.5F})},
      {"attention_capped_head_256", kValues, attention({67}, 2, 1, 256, {.soft_cap = 50})},
      {"attention_alibi", kGradients, attention({7, 291}, 3, 3, 4, {.slopes = true})},
      {"attention_dropout", kGradients, attention({7, 33, 70}, 4, 2, 6, {.dropout = 0.2F})},
      {"attention_dropout_head_16", kValues, attention({7, 131}, 6, 2, 16, {.scale = 0.1F, .dropout = 0.2F})},
      {"attention_head_32", kValues, attention({131}, 2, 2, 32, {.window = 100, .slopes = true, .dropout = 0.1F})},
      {"attention_long_head_16", kValues, attention({1, 547, 97}, 3, 1, 16, {.scale = 0.2F})},
      {"attention_window_head_16", kValues, attention({19, 601}, 2, 2, 16, {.window = 259, .scale = 0.1F})},
      {"attention_in_blocks_head_48", kValues,
       attention({3, 301}, 5, 1, 48, {.causal = false, .window = 2, .block = 7})},
      {"attention_bidirectional_head_16", kValues, attention({289, 2}, 1, 1, 16, {.causal = false})},
      {"attention_head_64", kValues, attention({130, 17, 64}, 2, 1, 64)},
      {"attention_head_80", kValues, attention({70, 33}, 1, 1, 80, {.causal = false, .dropout = 0.1F})},
      {"attention_head_128", kValues, attention({137, 5}, 2, 1, 128)},
      {"attention_cached_head_128", kValues, attention({3}, 2, 1, 128, {.past = 100})},
      {"attention_head_512", kValues, attention({37, 5}, 2, 1, 512)},
      {"attention_head_320", kValues, attention({19}, 1, 1, 320, {.window = 7})},
      {"attention_sinks", kGradients, attention({7, 33}, 4, 2, 6, {.window = 9, .sinks = true})},
      {"attention_sinks_head_64", kValues, attention({70}, 2, 1, 64, {.sinks = true})},
      {"convolution", kGradients, causal_conv({1, 2, 71, 5}, 19, 4)},
      {"convolution_aligned", kValues, causal_conv({3, 40}, 1096, 4)},
      {"convolution_of_two", kValues, causal_conv({9, 4}, 8, 2)},
      {"convolution_with_history", kValues, causal_conv({2}, 24, 4, /*history=*/true)},
      {"delta_gates", kGradients, delta_gates(37, 3)},
      {"delta_rule", kGradients, delta_rule({1, 7, 141, 64}, {2, 4, 10, 6})},
      {"delta_rule_head_128", kValues, delta_rule({131}, {1, 1, 128, 128})},
      {"delta_rule_strong_decay", kValues, delta_rule({135}, {1, 1, 16, 40, 9})},
      {"delta_rule_with_state", kValues,
       delta_rule({67}, {.heads = 2, .key_size = 12, .value_size = 36, .state = true})},
  };
}

std::vector<OpCase> activation_and_loss_cases() {
  using enum op::Function;
  return {
      {"route", kGradients, route(13, 9, 3, {})},
      {"route_plain_weights", kGradients, route(9, 40, 2, {.renormalise = false})},
      {"route_scaled", kGradients, route(11, 5, 5, {.extras = true})},
      {"balance", kGradients, balance({1, 7, 19}, 5)},
      {"experts", kGradients, experts(29, {4, 3, 19, 11})},
      {"experts_with_bias", kGradients, experts(13, {3, 2, 10, 6, kClampedSwish, /*bias=*/true})},
      {"experts_aligned", kValues, experts(37, {3, 2, 136, 72, kGeluTanh, /*bias=*/true})},
      {"experts_many_rows", kValues, experts(1101, {2, 2, 16, 8, kSilu, /*bias=*/false, /*narrow_gradients=*/true})},
      {"expert_adapter", kValues, expert_adapter(21, 24, 8)},
      {"sigmoid_gate", kGradients, gate(kSigmoid, 7, 67)},
      {"silu_gate_aligned", kValues, gate(kSilu, 7, 72)},
      {"identity", kValues, activation(kIdentity, false, 3, 19, 2)},
      {"clamped_swish", kGradients, activation(kClampedSwish, true, 3, 19, 2)},
      {"swiglu", kGradients, activation(kSilu, true, 7, 67, 2)},
      {"swiglu_aligned", kValues, activation(kSilu, true, 7, 72, 2)},
      {"swiglu_saturated", kValues, activation(kSilu, true, 3, 67, 100)},
      {"gelu", kGradients, activation(kGelu, false, 17, 67, 2)},
      {"gelu_aligned", kValues, activation(kGelu, false, 7, 72, 2)},
      {"gelu_gated", kGradients, activation(kGelu, true, 7, 67, 2)},
      {"gelu_saturated", kValues, activation(kGelu, false, 3, 67, 100)},
      {"gelu_tanh", kGradients, activation(kGeluTanh, false, 17, 67, 2)},
      {"gelu_tanh_saturated", kValues, activation(kGeluTanh, false, 3, 67, 100)},
      {"relu", kGradients, activation(kRelu, false, 3, 19, 5)},
      {"clamp", kGradients, activation(kClamp, false, 3, 19, 2)},
      {"soft_cap", kGradients, activation(kSoftCap, false, 17, 67, 2)},
      {"soft_cap_saturated", kValues, activation(kSoftCap, false, 3, 72, 100)},
      {"cross_entropy_capped", kGradients, cross_entropy(23, 131, 2, 3, /*weighted=*/false, /*soft_cap=*/5)},
      {"cross_entropy_capped_aligned", kValues, cross_entropy(7, 136, 1, 3, /*weighted=*/false, /*soft_cap=*/5)},
      {"cross_entropy", kGradients, cross_entropy(13, 2053, 1, 3)},
      {"cross_entropy_sliced", kGradients, cross_entropy(67, 5, 3, 1)},
      {"cross_entropy_tied", kValues, cross_entropy(23, 5, 2, 0)},
      {"cross_entropy_extreme", kValues, cross_entropy(7, 131, 2, 100)},
      {"cross_entropy_weighted", kGradients, cross_entropy(23, 131, 2, 3, /*weighted=*/true)},
      {"cross_entropy_padded", kValues, padded_cross_entropy(13, 1005)},
      {"cross_entropy_fused", kValues, fused_cross_entropy(13, 1005)},
      {"cross_entropy_fused_capped", kValues, fused_cross_entropy(23, 5, /*soft_cap=*/15)},
      {"cross_entropy_fused_long", kValues, fused_cross_entropy(3, 61003)},
      {"pair_loss_sigmoid", kValues, pair_loss(5, op::PairLoss::Form::kSigmoid)},
      {"pair_loss_ipo", kValues, pair_loss(35, op::PairLoss::Form::kIpo)},
      {"single_label", kGradients, class_loss(7, 3, op::ClassLoss::Form::kSingleLabel)},
      {"single_label_of_many", kValues, class_loss(3, 300, op::ClassLoss::Form::kSingleLabel)},
      {"single_label_weighted", kGradients, class_loss(7, 3, op::ClassLoss::Form::kSingleLabel, /*weighted=*/true)},
      {"multi_label", kGradients, class_loss(9, 2, op::ClassLoss::Form::kMultiLabel)},
      {"regression", kGradients, class_loss(5, 2, op::ClassLoss::Form::kRegression)},
      {"pooling", kValues, pooling(5, 19)},
      {"pooling_aligned", kValues, pooling(8, 72)},
      {"decoding_attention", kValues, cached_attention({1, 1, 70}, 6, 2, 10)},
      {"decoding_attention_window", kValues, cached_attention({3, 9, 50}, 2, 2, 4, {.window = 20, .slopes = true})},
      {"decoding_attention_capped", kValues, cached_attention({2, 33}, 3, 1, 64, {.scale = 0.3F, .soft_cap = 1.5F})},
      {"decoding_attention_head_512", kValues, cached_attention({5, 2}, 2, 1, 512)},
      {"draw_likeliest", kValues, draw_tokens(5, 2053, 0, 1)},
      {"draw", kValues, draw_tokens(9, 2053, 1, 1)},
      {"draw_from_nucleus", kValues, draw_tokens(19, 131, 1.3F, 0.4F)},
      {"accumulate", kValues, accumulate(10007)},
      {"accumulate_aligned", kValues, accumulate(10008)},
      {"adamw", kValues, adamw(10007, false)},
      {"adamw_narrow_state", kValues, adamw(10007, true)},
      {"adamw_aligned", kValues, adamw(10008, false)},
      {"adamw_aligned_narrow_state", kValues, adamw(10008, true)},
      {"lion_aligned", kValues, lion(10008, false)},
      {"lion", kValues, lion(10007, false)},
      {"lion_narrow_state", kValues, lion(10007, true)},
  };
}

std::vector<OpCase> checked_cases() {
  std::vector<OpCase> all = matmul_and_row_cases();
  for (const auto& more : {mixing_cases(), activation_and_loss_cases()})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

// Libraries choose other kernels as shapes grow: more tiles than one, sums split along the depth, and padded batches.
std::vector<OpCase> large_cases() {
  using enum OpCase::Kind;
  using enum op::Function;
  return {
      {"large_linear", kLarge, linear(384, 640, 320, true)},
      {"large_linear_head", kLarge, linear(64, 8192, 128, false, true)},
      {"large_linear_many_tokens", kLarge, linear(4096, 128, 64, false)},
      {"large_attention_64", kLarge, attention({1024, 1, 255}, 2, 1, 64)},
      {"large_attention_128", kLarge, attention({257, 64, 127}, 7, 1, 128)},
      {"large_attention_many_samples", kLarge, attention(std::vector<int32_t>(67, 24), 4, 2, 64)},
      {"large_attention_window", kLarge, attention({400, 112}, 2, 2, 128, {.window = 130})},
      {"large_attention_bidirectional", kLarge, attention({260, 128, 60}, 2, 2, 64, {.causal = false})},
      {"large_attention_alibi", kLarge, attention({384}, 2, 2, 128, {.slopes = true})},
      {"large_attention_512", kLarge, attention({200, 56}, 4, 1, 512)},
      {"large_delta_rule", kLarge, delta_rule({300, 84}, {2, 4, 128, 128})},
      {"large_performer", kLarge, performer({160, 96}, {3, 28, 436, 512, 1e-4F})},
      {"large_experts", kLarge, experts(400, {6, 4, 256, 136})},
      {"large_norm", kLarge, norm(300, 3584, {.addend = true})},
      {"large_swiglu", kLarge, activation(kSilu, true, 200, 4864, 2)},
      {"large_lookup", kLarge, lookup(2048, 500, 512, -1)},
      {"large_cross_entropy", kLarge, cross_entropy(16, 151936, 1, 3)},
      {"large_cross_entropy_fused", kLarge, fused_cross_entropy(16, 151936)},
      {"large_decoding_attention", kLarge, cached_attention({700, 1, 300}, 8, 2, 128)},
      {"large_draw", kLarge, draw_tokens(4, 151936, 0.8F, 0.95F)},
      {"large_adamw", kLarge, adamw(1 << 20, true)},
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
      {"rope_1024", kTimed, rope(1024, 12, 64, 64)},
      {"swiglu_1024", kTimed, activation(kSilu, true, 1024, 1536, 1)},
      {"cross_entropy_slice", kTimed, cross_entropy(1024, 2048, 1, 3)},
      {"adamw_16M", kTimed, adamw(1 << 24, false)},
      {"lion_16M", kTimed, lion(1 << 24, false)},
      {"dequantize_gate_up", kTimed, dequantize(3072, 576, {4, 6, 14})},
      {"adapter_query", kTimed, adapter(1024, 576, 576, 8)},
      {"adapter_value", kTimed, adapter(1024, 192, 576, 8)},
      {"adapter_up", kTimed, adapter(1024, 1536, 576, 8)},
      {"delta_rule_short", kTimed, delta_rule({131, 250, 97, 188, 163, 195}, {8, 16, 128, 128})},
      {"convolution_1024", kTimed, causal_conv({1024}, 4096, 4)},
      {"experts_1024", kTimed, experts(1024, {64, 8, 512, 256})},
      {"route_1024", kTimed, route(1024, 64, 8, {})},
      {"decoding_attention_32", kTimed, cached_attention(std::vector<int32_t>(32, 200), 9, 3, 64)},
      {"draw_32", kTimed, draw_tokens(32, 49152, 0.8F, 0.95F)},
      {"bert_qkv", kTimed, linear(1024, 2304, 768, true)},
      {"bert_out", kTimed, linear(1024, 768, 768, true)},
      {"bert_up", kTimed, linear(1024, 3072, 768, true)},
      {"bert_down", kTimed, linear(1024, 768, 3072, true)},
      {"bert_attention", kTimed,
       attention(std::vector<int32_t>(8, 128), 12, 12, 64, {.causal = false, .dropout = 0.1F})},
      {"life2vec_local_heads", kTimed,
       attention({512, 512}, 7, 7, 28, {.causal = false, .window = 2, .dropout = 0.1F, .block = 38})},
      {"life2vec_global_heads", kTimed, performer({512, 512}, {3, 28, 436, 512, 1e-4F})},
      {"life2vec_days", kTimed, time2vec(1024, 280, false, 17000)},
      {"bert_norm", kTimed, norm(1024, 768, {.addend = true, .centred = true, .bias = true})},
      {"bert_gelu", kTimed, activation(kGelu, false, 1024, 3072, 1)},
      {"bert_dropout", kTimed, dropout(1024, 768, 0.1F)},
  };
}

}  // namespace

const std::vector<OpCase>& op_table() {
  static const std::vector<OpCase> table = [] {
    std::vector<OpCase> all = checked_cases();
    std::ranges::move(large_cases(), std::back_inserter(all));
    std::ranges::move(timed_cases(), std::back_inserter(all));
    return all;
  }();
  return table;
}

}  // namespace trireme
