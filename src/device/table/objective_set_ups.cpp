#include "device/table/set_ups.h"

namespace trireme::set_ups {
namespace {

Tensor zero_totals(OpBench& b, int64_t rows, int64_t cols) {
  return b.given(DType::kF64, rows, std::vector<float>(rows * cols));
}

}  // namespace

SetUp pair_loss(int64_t pairs, op::PairLoss::Form form) {
  return [=](OpBench& b) {
    constexpr int64_t kIds = 19;
    constexpr int64_t kEach = 3;  // targets of a text
    const int64_t rows = 2 * pairs * kEach + 1;
    std::vector<int32_t> ids(rows, -1);
    std::vector<int32_t> texts(rows, -1);
    for (int64_t i = 0; i + 1 < rows; ++i) {
      ids[i] = static_cast<int32_t>(i * 7 % kIds);
      texts[i] = static_cast<int32_t>(i / kEach);
    }
    std::vector<float> given;
    for (int64_t p = 0; p < pairs; ++p)
      given.insert(given.end(), {-9.5F, -10, kEach, kEach + 1, static_cast<float>(p % 3) / 2});

    const Tensor targets = b.indices(ids);
    const Tensor summary = b.output(kF32, rows, op::SummariseLogits::kColumns);
    const Tensor terms = b.output(kF32, 1, rows);
    const Tensor scores = b.given(kF32, 2 * pairs, std::vector<float>(2 * pairs));
    const Tensor d_scores = b.output(kF32, 2 * pairs, 1);
    b.forward = {
        op::SummariseLogits{summary, b.input(rows, kIds), targets},
        op::CrossEntropy{zero_totals(b, 1, 2), b.output(kF32, rows, summary.cols), summary, targets, {}, terms},
        op::ScatterAddRows{scores, terms.view(rows, 1), b.indices(texts)},
        op::PairLoss{zero_totals(b, 1, 2), zero_totals(b, 1, 2), d_scores.view(pairs, 2), scores.view(pairs, 2),
                     b.given(kF32, pairs, given), form, 0.4F, 0.7F},
        op::GatherRows{b.output(kF32, rows, 1), d_scores, b.indices(texts)}};
  };
}

SetUp class_loss(int64_t texts, int64_t classes, op::ClassLoss::Form form, bool weighted) {
  return [=](OpBench& b) {
    std::vector<float> labels(texts * classes);
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      const bool is_set = form == op::ClassLoss::Form::kSingleLabel ? i % classes == i / classes % classes : i % 3 == 0;
      labels[i] = is_set ? 1 : 0;
    }
    const Tensor totals = zero_totals(b, 1, 2);
    const OpBench::Pair logits{b.input(kF32, texts, classes, 2), b.output(texts, classes)};
    op::ClassLoss loss{
        totals, zero_totals(b, op::ClassLoss::kCounts, classes), {}, logits.value, b.given(kF32, texts, labels), form};
    if (weighted) {
      std::vector<float> weights(classes, 3);
      weights[0] = 0.7F;
      loss.class_weights = b.given(kF32, 1, weights);
      loss.smoothing = 0.1F;
    }
    b.forward = {loss};
    loss.totals = zero_totals(b, 1, 2);
    loss.d_logits = logits.gradient;
    b.backward = {loss};
    b.variables = {logits};
    b.results = {{totals.col_range(0, 1), {}}};
  };
}

SetUp pooling(int64_t texts, int64_t width) {
  return [=](OpBench& b) {
    std::vector<int32_t> text_of_row(3 * texts + 1, -1);
    for (int64_t i = 0; i < 3 * texts; ++i) text_of_row[i] = static_cast<int32_t>(i / 3);
    const Tensor sums = b.given(kF32, texts, std::vector<float>(texts * width));
    const op::RowWeights shares{b.input(kF32, 1, texts)};
    b.forward = {op::ScatterAddRows{sums, b.input(3 * texts + 1, width), b.indices(text_of_row)},
                 op::WeightedActivation{{b.output(texts, width), sums, op::Function::kIdentity}, shares},
                 op::WeightedActivation{{sums, sums, op::Function::kIdentity}, shares}};
  };
}

SetUp cached_attention(const std::vector<int32_t>& lengths, int64_t heads, int64_t kv_heads, int64_t size,
                       const AttentionForm& form) {
  return [=](OpBench& b) {
    constexpr int32_t kPrompt = 37;
    std::vector<int32_t> runs;
    int32_t next_row = kPrompt + 1;
    for (const int32_t length : lengths) {
      runs.insert(runs.end(), {1, runs.empty() ? 0 : kPrompt, next_row, length});
      next_row += length;
    }
    runs.insert(runs.end(), op::CachedAttention::kColumns, 0);
    const int64_t rows = std::ssize(lengths) + 1;
    const Tensor qkv = b.input(rows, (heads + 2 * kv_heads) * size);
    b.forward = {op::CachedAttention{.out = b.output(rows, heads * size),
                                     .log_sum_exp = b.output(kF32, rows, heads),
                                     .q = qkv.col_range(0, heads * size),
                                     .kv = qkv.col_range(heads * size, 2 * kv_heads * size),
                                     .cache = b.input(next_row, 2 * kv_heads * size),
                                     .runs = b.indices(runs).view(rows, op::CachedAttention::kColumns),
                                     .head_size = size,
                                     .window = form.window,
                                     .scale = form.scale,
                                     .slopes = form.slopes ? b.input(kF32, 1, heads, 0.05F) : Tensor{},
                                     .soft_cap = form.soft_cap}};
  };
}

// The ids show as the rows that they pick from a table. The first row's logits are not finite.
SetUp draw_tokens(int64_t rows, int64_t ids, float temperature, float top_p) {
  return [=](OpBench& b) {
    std::vector<int32_t> keys(rows);
    for (int64_t i = 0; i < rows; ++i) keys[i] = static_cast<int32_t>(scramble(static_cast<uint32_t>(i), 17));
    const Tensor logits = b.input(rows, ids, 2);
    const Tensor drawn = b.indices(std::vector<int32_t>(rows));
    b.forward = {op::Copy{logits.first_rows(1).col_range(ids / 2, 1), b.output(1, 1)},
                 op::DrawTokens{drawn, logits, b.indices(keys), temperature, top_p},
                 op::GatherRows{b.output(kF32, rows, 2), b.input(kF32, ids, 2), drawn}};
  };
}

}  // namespace trireme::set_ups
