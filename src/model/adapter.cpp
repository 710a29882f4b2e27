#include "model/adapter.h"

namespace trireme {

Adapter::Adapter(LayerContext& context, const Module& module, DropSite site, Split split)
    : device_(context.device()),
      module_(module),
      lora_(context.lora),
      parallel_(context.parallel),
      site_(site),
      is_local_(split == Split::kWhole),
      first_input_(split == Split::kCols ? parallel_.rank() * module[Kind::kWeight].cols : 0) {
  Buffers& buffers = context.buffers;
  const Module::Matrix& a = module[Kind::kAdapterIn];
  hidden_ = is_local_ ? buffers.local_activation(Keep::kAlways, a.rows) : buffers.activation(Keep::kAlways, a.rows);
  if (!context.settings.backward) return;
  const auto scratch = [&](int64_t cols) {
    return is_local_ ? buffers.local_scratch(cols, Lifetime::kLinear) : buffers.scratch(cols, Lifetime::kLinear);
  };
  const std::vector<Module::Adapted>& parts = module.adapted;
  const bool are_neighbours =
      parts.size() > 1 && parts.back().first_output - parts.front().first_output == parts.back().first_row;
  if (are_neighbours && a.rows <= context.settings.shared_rank) reserve_diagonal(buffers);
  buffers.begin(Lifetime::kLinear);
  d_hidden_ = scratch(a.rows);
  if (lora_.dropout > 0) dropped_ = scratch(a.cols);
}

void Adapter::reserve_diagonal(Buffers& buffers) {
  const int64_t outputs = module_[Kind::kAdapterOut].rows;
  const int64_t parts = std::ssize(module_.adapted);
  diagonal_ = buffers.flat_scratch(outputs * hidden_.cols);
  d_diagonal_ = buffers.flat_scratch(outputs * hidden_.cols, DType::kF32);

  std::vector<int64_t> counts;
  for (const Module::Adapted& part : module_.adapted) counts.push_back(part.count);
  const auto places = [=] {
    std::vector<int32_t> rows;
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t i = 0; i < counts[part]; ++i) rows.push_back(static_cast<int32_t>(std::ssize(rows) * parts + part));
    }
    return rows;
  };
  from_diagonal_ = buffers.constant(std::pair(counts, false), 1, outputs, places);
  to_diagonal_ = buffers.constant(std::pair(counts, true), 1, outputs * parts, [=] {
    std::vector<int32_t> rows(outputs * parts, -1);
    for (int32_t row = 0; const int32_t place : places()) rows[place] = row++;
    return rows;
  });
}

template <class Body>
void Adapter::for_each_block(const LayerPass& pass, Stripe stripe, const Body& body) const {
  const Tensor b = pass.layer.weight(module_, Kind::kAdapterOut);
  if (diagonal_) {
    const Tensor diagonal = pass[diagonal_];
    if (stripe.index == 0) device_.run(op::GatherRows{diagonal.view(to_diagonal_.cols, b.cols), b, to_diagonal_});
    return body(module_.adapted.front(), 0, diagonal.view(b.rows, hidden_.cols));
  }
  for (int64_t i = 0; const Module::Adapted& part : module_.adapted)
    body(part, i++ * lora_.rank, b.row_range(part.first_row, part.count));
}

Tensor Adapter::dropped(const LayerPass& pass, const Tensor& values, int64_t row) const {
  if (!drops(pass)) return values;
  const DropMask mask = pass.drop_mask(lora_.dropout, site_, row / lora_.rank);
  device_.run(op::Dropout{pass[dropped_], values, is_local_ ? parallel_.own(mask) : mask, first_input_});
  return pass[dropped_];
}

void Adapter::forward(const LayerPass& pass, const Tensor& out, const Tensor& in, Stripe stripe) const {
  if (!*this) return;
  const Tensor a = pass.layer.weight(module_, Kind::kAdapterIn);
  const Tensor hidden = stripe.of(pass[hidden_]);
  const int64_t rows = rows_at_once(pass);
  for (int64_t row = 0; row < a.rows; row += rows) {
    device_.run(op::Matmul{.out = hidden.col_range(row, rows),
                           .a = dropped(pass, in, row),
                           .b = a.row_range(row, rows),
                           .transpose_b = true,
                           .scale = lora_.scale()});
  }
  for_each_block(pass, stripe, [&](const Module::Adapted& part, int64_t first, const Tensor& b) {
    device_.run(op::Matmul{.out = out.col_range(part.first_output, b.rows),
                           .a = hidden.col_range(first, b.cols),
                           .b = b,
                           .transpose_b = true,
                           .accumulate = true});
  });
}

void Adapter::weight_gradients(const LayerPass& pass, const Tensor& d_out, const Tensor& in, Stripe stripe) const {
  if (!*this) return;
  const Tensor d_a = pass.layer.gradient(module_, Kind::kAdapterIn);
  const Tensor d_b = pass.layer.gradient(module_, Kind::kAdapterOut);
  const Tensor d_hidden = stripe.of(pass[d_hidden_]);
  const bool accumulates = pass.layer.accumulates() || stripe.index > 0;
  for_each_block(pass, stripe, [&](const Module::Adapted& part, int64_t first, const Tensor& b) {
    const Tensor d_part = d_out.col_range(part.first_output, b.rows);
    device_.run(op::Matmul{.out = d_hidden.col_range(first, b.cols), .a = d_part, .b = b, .scale = lora_.scale()});
    device_.run(
        op::Matmul{.out = diagonal_ ? pass[d_diagonal_].view(b.rows, b.cols) : d_b.row_range(part.first_row, b.rows),
                   .a = d_part,
                   .b = stripe.of(pass[hidden_]).col_range(first, b.cols),
                   .transpose_a = true,
                   .accumulate = accumulates && !diagonal_});
  });
  if (diagonal_)
    device_.run(
        op::GatherRows{d_b, pass[d_diagonal_].view(to_diagonal_.cols, d_b.cols), from_diagonal_, 0, accumulates});
  const int64_t rows = rows_at_once(pass);
  for (int64_t row = 0; row < d_a.rows; row += rows) {
    device_.run(op::Matmul{.out = d_a.row_range(row, rows),
                           .a = d_hidden.col_range(row, rows),
                           .b = dropped(pass, in, row),
                           .transpose_a = true,
                           .accumulate = accumulates});
  }
}

void Adapter::add_input_gradient(const LayerPass& pass, const Tensor& d_in, Stripe stripe) const {
  if (!*this) return;
  const Tensor a = pass.layer.weight(module_, Kind::kAdapterIn);
  const Tensor d_hidden = stripe.of(pass[d_hidden_]);
  if (!drops(pass)) return device_.run(op::Matmul{.out = d_in, .a = d_hidden, .b = a, .accumulate = true});
  const int64_t rank = lora_.rank;
  for (int64_t row = 0; row < a.rows; row += rank) {
    device_.run(op::Matmul{.out = pass[dropped_], .a = d_hidden.col_range(row, rank), .b = a.row_range(row, rank)});
    device_.run(op::Add{d_in, d_in, dropped(pass, pass[dropped_], row)});
  }
}

}  // namespace trireme
