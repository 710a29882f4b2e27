#include "model/token_rows.h"

#include <algorithm>

namespace trireme {

TokenRows::TokenRows(Device& device, const Module& table, std::span<const int32_t> ids)
    : device_(device), table_(table) {
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    if (row == 0 || ids[row] != ids[row - 1] + 1) runs_.push_back({ids[row], row, 0});
    ++runs_.back().count;
  }
}

TokenRows::Run TokenRows::Run::within(int64_t from, int64_t ids) const {
  const int64_t begin = std::max(first_id, from);
  return {begin, first_row + begin - first_id, std::min(first_id + count, from + ids) - begin};
}

void TokenRows::put_in_table(const OpenLayer& layer, int64_t first_id) const {
  const Tensor rows = layer.weight(table_, Kind::kTokenRows);
  if (!rows) return;
  const Tensor table = layer.weight(table_);
  for (const Run& whole : runs_) {
    if (const Run run = whole.within(first_id, table.rows); run.count > 0)
      device_.run(
          op::Copy{table.row_range(run.first_id - first_id, run.count), rows.row_range(run.first_row, run.count)});
  }
}

void TokenRows::add_lookup_gradient(const OpenLayer& layer, const Tensor& d_stream, const Tensor& ids,
                                    int64_t padding_id) const {
  const Tensor d_rows = layer.gradient(table_, Kind::kTokenRows);
  if (!d_rows) return;
  for (const Run& run : runs_) {
    device_.run(op::ScatterAddRows{d_rows.row_range(run.first_row, run.count), d_stream, ids, run.first_id, padding_id,
                                   layer.dither_key() + static_cast<uint32_t>(run.first_row)});
  }
}

void TokenRows::add_head_gradient(const OpenLayer& layer, const Tensor& d_logits, int64_t first_id,
                                  const Tensor& hidden) const {
  const Tensor d_rows = layer.gradient(table_, Kind::kTokenRows);
  if (!d_rows) return;
  for (const Run& whole : runs_) {
    const Run run = whole.within(first_id, d_logits.cols);
    if (run.count <= 0) continue;
    device_.run(op::Matmul{.out = d_rows.row_range(run.first_row, run.count),
                           .a = d_logits.col_range(run.first_id - first_id, run.count),
                           .b = hidden,
                           .transpose_a = true,
                           .accumulate = true});
  }
}

void read_rows_of_table(const Parameter& rows, int64_t first, std::span<float> values, const ReadRows& read_table) {
  Parameter table = rows;  // it stays `is_new`, so BaseHasher does not count these values a second time
  table.kind = Kind::kWeight;
  table.name = table.stored.name = rows.module + ending_of(Kind::kWeight);
  table.rows = rows.token_ids.back() + 1;
  while (!values.empty()) {
    const int64_t col = first % rows.cols;
    const int64_t count = std::min(rows.cols - col, std::ssize(values));
    read_table(table, rows.token_ids[first / rows.cols] * rows.cols + col, values.first(count));
    values = values.subspan(count);
    first += count;
  }
}

}  // namespace trireme
