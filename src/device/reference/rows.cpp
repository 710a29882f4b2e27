#include <algorithm>
#include <cstring>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {

void run(const op::Zero& op) {
  for (int64_t row = 0; row < op.out.rows; ++row) std::memset(op.out.row(row), 0, op.out.cols * size_of(op.out.dtype));
}

void run(const op::Copy& op) {
  for (int64_t row = 0; row < op.out.rows; ++row) {
    convert_on_host(op.out.row(row), op.out.dtype, op.in.row(row), op.in.dtype, op.in.cols);
  }
}

void run(const op::Add& op) {
  for_each_element(op.out, [&](int64_t r, int64_t c) { set(op.out, r, c, get(op.a, r, c) + get(op.b, r, c)); });
}

void run(const op::Scale& op) {
  const double factor = op.factor * (op.by ? get(op.by, 0, 0) : 1);
  for_each_element(op.out, [&](int64_t r, int64_t c) { set(op.out, r, c, factor * get(op.in, r, c)); });
}

void run(const op::Matmul& op) {
  for_each_element(op.out, [&](int64_t m, int64_t n) {
    const double product =
        dot_product(op.transpose_a ? Line::down_column(op.a, m) : Line::along_row(op.a, m),
                    op.transpose_b ? Line::along_row(op.b, n) : Line::down_column(op.b, n), op.depth());
    set(op.out, m, n,
        op.scale * product + (op.bias ? get(op.bias, 0, n) : 0) + (op.accumulate ? get(op.out, m, n) : 0));
  });
}

void run(const op::SumRows& op) {
  for (int64_t c = 0; c < op.in.cols; ++c) {
    add(op.sum, 0, c, sum_over(0, op.in.rows, [&](int64_t r) { return get(op.in, r, c); }));
  }
}

void run(const op::GatherRows& op) {
  for_each_element(op.out, [&](int64_t r, int64_t c) {
    const int64_t row = index_at(op.indices, r) - op.first_index;
    const double found = row >= 0 && row < op.table.rows ? get(op.table, row, c) : 0;
    set(op.out, r, c, found + (op.accumulate ? get(op.out, r, c) : 0));
  });
}

void run(const op::ScatterAddRows& op) {
  const int64_t at_once = op.is_dithered() ? op::ScatterAddRows::kRowsAtOnce : 1;
  const int32_t* indices = op.indices.row<int32_t>(0);
  for (int64_t r = 0; r < op.in.rows; ++r) {
    const int64_t first = r / at_once * at_once;
    const int64_t index = indices[r];
    const int64_t row = index - op.first_index;
    const bool is_repeated = std::find(indices + first, indices + r, index) != indices + r;
    if (row < 0 || row >= op.table.rows || index == op.skipped_index || is_repeated) continue;
    for (int64_t c = 0; c < op.in.cols; ++c) {
      const double sum = get(op.table, row, c) + sum_over(r, std::min(first + at_once, op.in.rows), [&](int64_t other) {
                           return indices[other] == index ? get(op.in, other, c) : 0;
                         });
      if (op.is_dithered()) {
        set_dithered(op.table, row, c, sum, Dither{*op.dither_key}.bits(r / at_once, index * op.in.cols + c));
      } else {
        set(op.table, row, c, sum);
      }
    }
  }
}

void run(const op::Dropout& op) {
  for_each_element(op.out, [&](int64_t t, int64_t c) {
    set(op.out, t, c, get(op.in, t, c) * dropout_factor(op.mask, t, 0, op.first_feature + c));
  });
}

void run(const op::SumProducts& op) {
  add(op.sum, 0, 0, sum_over(0, op.a.rows, [&](int64_t t) {
        return dot_product(Line::along_row(op.a, t), Line::along_row(op.b, t), op.a.cols);
      }));
}

void run(const op::Dequantize& op) {
  const RowFormat& format = op.format;
  for_each_element(op.out, [&](int64_t r, int64_t c) {
    const auto* numbers = op.rows.row<float>(r);
    const auto* bytes = op.rows.row<uint8_t>(r);
    const int64_t phase = op.rows.row<int32_t>(r)[RowFormat::kPhaseWord];
    const int64_t bit = 32 * format.codes_word(op.out.cols) + c * format.bits;
    const int code = (bytes[bit / 8] >> (bit % 8)) % (1 << format.bits);
    float of_block = 1;
    if (format.block_shift > 0)
      of_block = op.block_levels.row<float>(0)[bytes[4 * format.blocks_word(op.out.cols) + format.block_of(phase, c)]];
    const float of_span = format.span_shift > 0 ? numbers[RowFormat::kSpansWord + format.span_of(phase, c)] : 1;
    set(op.out, r, c, op.levels.row<float>(0)[code] * std::fma(of_block, of_span, numbers[RowFormat::kOffsetWord]));
  });
}

}  // namespace trireme::reference
