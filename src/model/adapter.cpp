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
  buffers.begin(Lifetime::kLinear);
  d_hidden_ = scratch(a.rows);
  if (lora_.dropout > 0) dropped_ = scratch(a.cols);
}

Tensor Adapter::dropped(const LayerPass& pass, const Tensor& values, int64_t row) const {
  if (!drops(pass)) return values;
  const DropMask mask = pass.drop_mask(lora_.dropout, site_, row / lora_.rank);
  device_.run(op::Dropout{pass[dropped_], values, is_local_ ? parallel_.own(mask) : mask, first_input_});
  return pass[dropped_];
}

void Adapter::forward(const LayerPass& pass, const Tensor& out, const Tensor& in) const {
  if (!*this) return;
  const Tensor a = pass.layer.weight(module_, Kind::kAdapterIn);
  const Tensor b = pass.layer.weight(module_, Kind::kAdapterOut);
  const Tensor hidden = pass[hidden_];
  const int64_t rows = rows_at_once(pass);
  for (int64_t row = 0; row < a.rows; row += rows) {
    device_.run(op::Matmul{.out = hidden.col_range(row, rows),
                           .a = dropped(pass, in, row),
                           .b = a.row_range(row, rows),
                           .transpose_b = true,
                           .scale = lora_.scale()});
  }
  for (int64_t i = 0; const Module::Adapted& part : module_.adapted) {
    device_.run(op::Matmul{.out = out.col_range(part.first_output, part.count),
                           .a = hidden.col_range(i++ * lora_.rank, lora_.rank),
                           .b = b.row_range(part.first_row, part.count),
                           .transpose_b = true,
                           .accumulate = true});
  }
}

void Adapter::weight_gradients(const LayerPass& pass, const Tensor& d_out, const Tensor& in) const {
  if (!*this) return;
  const Tensor b = pass.layer.weight(module_, Kind::kAdapterOut);
  const Tensor d_a = pass.layer.gradient(module_, Kind::kAdapterIn);
  const Tensor d_b = pass.layer.gradient(module_, Kind::kAdapterOut);
  const Tensor d_hidden = pass[d_hidden_];
  for (int64_t first = 0; const Module::Adapted& part : module_.adapted) {
    const Tensor d_part = d_out.col_range(part.first_output, part.count);
    device_.run(op::Matmul{.out = d_hidden.col_range(first, lora_.rank),
                           .a = d_part,
                           .b = b.row_range(part.first_row, part.count),
                           .scale = lora_.scale()});
    device_.run(op::Matmul{.out = d_b.row_range(part.first_row, part.count),
                           .a = d_part,
                           .b = pass[hidden_].col_range(first, lora_.rank),
                           .transpose_a = true,
                           .accumulate = pass.layer.accumulates()});
    first += lora_.rank;
  }
  const int64_t rows = rows_at_once(pass);
  for (int64_t row = 0; row < d_a.rows; row += rows) {
    device_.run(op::Matmul{.out = d_a.row_range(row, rows),
                           .a = d_hidden.col_range(row, rows),
                           .b = dropped(pass, in, row),
                           .transpose_a = true,
                           .accumulate = pass.layer.accumulates()});
  }
}

void Adapter::add_input_gradient(const LayerPass& pass, const Tensor& d_in) const {
  if (!*this) return;
  const Tensor a = pass.layer.weight(module_, Kind::kAdapterIn);
  const Tensor d_hidden = pass[d_hidden_];
  if (!drops(pass)) return device_.run(op::Matmul{.out = d_in, .a = d_hidden, .b = a, .accumulate = true});
  const int64_t rank = lora_.rank;
  for (int64_t row = 0; row < a.rows; row += rank) {
    device_.run(op::Matmul{.out = pass[dropped_], .a = d_hidden.col_range(row, rank), .b = a.row_range(row, rank)});
    device_.run(op::Add{d_in, d_in, dropped(pass, pass[dropped_], row)});
  }
}

}  // namespace trireme
