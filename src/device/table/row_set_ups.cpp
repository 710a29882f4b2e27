#include <bit>
#include <numeric>

#include "device/table/set_ups.h"

namespace trireme::set_ups {
namespace {

// `count` indices that repeat and cover [low, high).
std::vector<int32_t> spread(int64_t count, int64_t low, int64_t high) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<int32_t>(low + (i * i * 7 + i * 3) % (high - low));
  return values;
}

}  // namespace

SetUp moves(int64_t rows, int64_t cols) {
  return [=](OpBench& b) {
    const Tensor wide = b.input(kF32, rows, cols + 5);
    const Tensor narrow = b.input(rows, cols);
    b.forward = {op::Copy{b.output(rows, cols), wide.col_range(3, cols)}, op::Copy{b.output(kF32, rows, cols), narrow},
                 op::Copy{b.output(rows, cols), narrow},
                 op::Add{b.output(kF32, rows, cols), wide.col_range(1, cols), narrow},
                 op::Zero{wide.col_range(2, cols)}};
    // The same on whole tensors, which are aligned if their width is.
    const Tensor dense = b.input(kF32, rows, cols);
    b.forward.insert(b.forward.end(), {op::Copy{b.output(rows, cols), dense}, op::Add{dense, dense, narrow},
                                       op::Add{narrow, narrow, b.input(rows, cols)}, op::Zero{b.output(rows, cols)},
                                       op::SumRows{b.input(1, cols), narrow}});
  };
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

SetUp dithered_scatter(int64_t tokens, int64_t rows, int64_t width) {
  return [=](OpBench& b) {
    b.forward = {op::ScatterAddRows{b.input(rows, width), b.input(tokens, width),
                                    b.indices(spread(tokens, -1, rows + 4)), 2, /*skipped_index=*/9, /*dither_key=*/5}};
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

SetUp scale(int64_t rows, int64_t cols) {
  return [=](OpBench& b) {
    const Tensor gradient = b.input(kF32, rows, cols);
    b.forward = {op::Scale{b.output(kF32, rows, cols), b.input(rows, cols), 33.9F}, op::Scale{gradient, gradient, 0.3F},
                 op::Scale{b.output(rows, cols), b.input(rows, cols), 2, b.input(1, 1)}};
  };
}

SetUp norm(int64_t tokens, int64_t size, const NormForm& form) {
  return [=](OpBench& b) {
    using Pair = OpBench::Pair;
    const int64_t width = form.heads * size;
    const DType stream = form.narrow ? b.dtype() : kF32;
    const DType result = form.post_norm ? kF32 : b.dtype();
    const Pair x{b.input(stream, tokens, width, 2),
                 form.in_place ? b.output(stream, tokens, width) : b.input(stream, tokens, width)};
    const Pair weight{b.input(1, size), form.frozen ? Tensor{} : b.input(stream, 1, size)};
    const Pair bias = form.bias ? Pair{b.input(1, size), b.input(stream, 1, size)} : Pair{};
    const Pair out{b.output(result, tokens, width), b.input(form.of_branch ? kF32 : result, tokens, width)};
    const Pair again = form.post_norm ? Pair{b.output(tokens, width), b.input(tokens, width)} : Pair{};
    const Tensor inverse_rms = b.output(kF32, tokens, form.heads);
    const Tensor sum = form.addend ? b.output(stream, tokens, width) : Tensor{};
    const Tensor addend = form.addend ? b.input(tokens, width) : Tensor{};
    b.forward = {op::Norm{out.value, inverse_rms, sum, x.value, addend, weight.value, 1e-2F, form.centred, bias.value,
                          again.value, form.weight_offset}};
    const bool overwrites_d_out = form.in_place && !form.of_branch;
    if (overwrites_d_out) b.backward = {op::Copy{x.gradient, out.gradient}};
    b.backward.emplace_back(op::NormBackward{x.gradient, weight.gradient, overwrites_d_out ? x.gradient : out.gradient,
                                             form.addend ? sum : x.value, inverse_rms, weight.value, form.centred,
                                             bias.gradient, !form.in_place, again.gradient,
                                             form.addend ? b.output(tokens, width) : Tensor{}, form.weight_offset});
    b.variables = {x};
    if (!form.frozen) b.variables.push_back(weight);
    if (form.bias) b.variables.push_back(bias);
    b.results = {out};
    if (form.post_norm) b.results.push_back(again);
  };
}

SetUp rope(int64_t tokens, int64_t heads, int64_t size, int64_t rotated) {
  return [=](OpBench& b) {
    const int64_t width = heads * size;
    const OpBench::Pair x{b.input(tokens, width + size), b.output(tokens, width + size)};
    const OpBench::Pair y{b.output(tokens, width + size), b.input(tokens, width + size)};
    const Tensor positions = b.indices(spread(tokens, 0, 11));
    const Tensor table = b.input(kF32, 11, rotated);
    b.forward = {op::Copy{y.value, x.value}, op::Rope{y.value.col_range(0, width), positions, table, false, size}};
    b.backward = {op::Copy{x.gradient, y.gradient},
                  op::Rope{x.gradient.col_range(0, width), positions, table, true, size}};
    b.variables = {x};
    b.results = {y};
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

SetUp gate(op::Function function, int64_t tokens, int64_t width) {
  return [=](OpBench& b) {
    const OpBench::Pair in{b.input(tokens, width, 2), b.output(tokens, width)};
    const OpBench::Pair up{b.input(tokens, width), b.output(tokens, width)};
    const OpBench::Pair out{b.output(tokens, width), b.input(tokens, width)};
    b.forward = {op::Activation{.out = out.value, .in = in.value, .function = function, .up = up.value}};
    b.backward = {op::ActivationBackward{in.gradient, out.gradient, in.value, function, 0, up.value, up.gradient}};
    b.variables = {in, up};
    b.results = {out};
  };
}

// Some rows are filler. With few ids, some targets lead their row.
SetUp cross_entropy(int64_t rows, int64_t ids, int64_t slices, float deviation, bool weighted, float soft_cap) {
  return [=](OpBench& b) {
    const OpBench::Pair logits{b.input(rows, ids, deviation), b.output(rows, ids)};
    const Tensor targets = b.indices(spread(rows, -1, ids));
    const Tensor summaries = b.output(kF32, slices * rows, op::SummariseLogits::kColumns);
    const Tensor whole = b.output(kF32, rows, op::SummariseLogits::kColumns);
    const Tensor totals = b.input(DType::kF64, 1, op::CrossEntropy::kTotals);
    std::vector<float> shares(rows);
    for (int64_t row = 0; row < rows; ++row) shares[row] = 0.375F * static_cast<float>(row % 5);
    const Tensor weights = weighted ? b.given(kF32, 1, shares) : Tensor{};
    const Tensor capped = soft_cap > 0 ? b.output(rows, ids) : logits.value;
    if (soft_cap > 0) b.forward = {op::Activation{capped, logits.value, op::Function::kSoftCap, soft_cap}};
    b.backward = {op::Copy{logits.gradient, capped}};
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t first = ids * slice / slices;
      const int64_t count = ids * (slice + 1) / slices - first;
      b.forward.emplace_back(
          op::SummariseLogits{summaries.row_range(slice * rows, rows), capped.col_range(first, count), targets, first});
      b.backward.emplace_back(op::CrossEntropyBackward{logits.gradient.col_range(first, count), whole, targets, first,
                                                       1, weights, soft_cap});
    }
    b.forward.emplace_back(op::CrossEntropy{totals, whole, summaries, targets, weights});
    b.variables = {logits};
    b.results = {{totals.col_range(op::CrossEntropy::kLoss, 1), {}}};
  };
}

SetUp padded_cross_entropy(int64_t rows, int64_t ids) {
  return [=](OpBench& b) {
    const Tensor logits = b.input(rows, round_up(ids, 64), 3).col_range(0, ids);
    const Tensor targets = b.indices(spread(rows, ids - 11, ids));
    const Tensor summary = b.output(kF32, rows, op::SummariseLogits::kColumns);
    b.forward = {op::SummariseLogits{summary, logits, targets}, op::CrossEntropyBackward{logits, summary, targets}};
  };
}

SetUp fused_cross_entropy(int64_t rows, int64_t ids, float soft_cap) {
  return [=](OpBench& b) {
    b.forward = {op::CrossEntropyBackward{.logits = b.input(rows, round_up(ids, 64), 3).col_range(0, ids),
                                          .whole = b.output(kF32, rows, op::SummariseLogits::kColumns),
                                          .targets = b.indices(spread(rows, -1, ids)),
                                          .scale = 0.75F,
                                          .weights = b.input(kF32, 1, rows),
                                          .soft_cap = soft_cap,
                                          .summarises = true}};
  };
}

SetUp dequantize(int64_t rows, int64_t cols, RowFormat format) {
  return [=](OpBench& b) {
    const int64_t words = format.words(cols);
    std::vector<int32_t> records(rows * words);
    for (int64_t i = 0; i < std::ssize(records); ++i) {
      const uint32_t noise = scramble(static_cast<uint32_t>(i), 9);
      const bool is_number = i % words < format.blocks_word(cols);
      records[i] = is_number ? std::bit_cast<int32_t>(static_cast<float>(noise >> 20) / 4096)
                             : static_cast<int32_t>(noise ^ noise >> 16);
    }
    for (int64_t r = 0; r < rows; ++r)
      records[r * words + RowFormat::kPhaseWord] = static_cast<int32_t>(r * cols % format.period());
    b.forward = {op::Dequantize{b.output(rows, cols), b.indices(records).view(rows, words),
                                b.input(kF32, 1, int64_t{1} << format.bits),
                                format.block_shift > 0 ? b.input(kF32, 1, 256) : Tensor{}, format}};
  };
}

}  // namespace trireme::set_ups
