#include "model/adapters.h"

#include <algorithm>

namespace trireme {

Adapters::Adapters(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass)
    : device_(arena.device()), rank_(architecture.lora.rank), scale_(rank_ > 0 ? architecture.lora.scale() : 0) {
  if (rank_ == 0 || !pass.backward) return;
  constexpr int64_t kMostParts = 3;
  d_thin_ = arena.take(Use::kWorkspace, pass.dtype, pass.tokens, kMostParts * rank_);
  if (architecture.lora.dropout > 0) {
    dropped_ =
        arena.take(Use::kWorkspace, pass.dtype, pass.tokens, std::max({architecture.width, sizes.queries, sizes.mlp}));
  }
}

Tensor Adapters::dropped(const Tensor& values, const Adapter& adapter, int64_t row, int64_t first_input) {
  if (!adapter.mask) return values;
  op::Dropout dropout{dropped_.view(values.rows, values.cols), values, adapter.mask, first_input};
  dropout.mask.key += static_cast<uint32_t>(row / rank_);
  device_.run(dropout);
  return dropout.out;
}

void Adapters::forward(const Tensor& out, const Tensor& in, const Adapter& adapter, int64_t first_input) {
  if (!adapter) return;
  const Tensor thin = adapter.thin.view(in.rows, adapter.a.rows);
  const int64_t rows = rows_at_once(adapter);
  for (int64_t row = 0; row < adapter.a.rows; row += rows) {
    device_.run(op::Matmul{.out = thin.col_range(row, rows),
                           .a = dropped(in, adapter, row, first_input),
                           .b = adapter.a.row_range(row, rows),
                           .transpose_b = true,
                           .scale = scale_});
  }
  for (int64_t i = 0; i < std::ssize(adapter.parts); ++i) {
    const Layer::Adapted& part = adapter.parts[i];
    device_.run(op::Matmul{.out = out.col_range(part.first_output, part.count),
                           .a = thin.col_range(i * rank_, rank_),
                           .b = adapter.b.row_range(part.first_row, part.count),
                           .transpose_b = true,
                           .accumulate = true});
  }
}

void Adapters::learn(const Tensor& d_out, const Tensor& in, const Adapter& adapter, int64_t first_input,
                     bool accumulate) {
  if (!adapter) return;
  const Tensor thin = adapter.thin.view(d_out.rows, adapter.a.rows);
  const Tensor d_thin = d_thin_.view(d_out.rows, adapter.a.rows);
  for (int64_t i = 0; i < std::ssize(adapter.parts); ++i) {
    const Layer::Adapted& part = adapter.parts[i];
    const Tensor d_part = d_out.col_range(part.first_output, part.count);
    device_.run(op::Matmul{.out = d_thin.col_range(i * rank_, rank_),
                           .a = d_part,
                           .b = adapter.b.row_range(part.first_row, part.count),
                           .scale = scale_});
    device_.run(op::Matmul{.out = adapter.d_b.row_range(part.first_row, part.count),
                           .a = d_part,
                           .b = thin.col_range(i * rank_, rank_),
                           .transpose_a = true,
                           .accumulate = accumulate});
  }
  const int64_t rows = rows_at_once(adapter);
  for (int64_t row = 0; row < adapter.a.rows; row += rows) {
    device_.run(op::Matmul{.out = adapter.d_a.row_range(row, rows),
                           .a = d_thin.col_range(row, rows),
                           .b = dropped(in, adapter, row, first_input),
                           .transpose_a = true,
                           .accumulate = accumulate});
  }
}

void Adapters::pass_back(const Tensor& d_in, const Adapter& adapter, int64_t first_input) {
  if (!adapter) return;
  const Tensor d_thin = d_thin_.view(d_in.rows, adapter.a.rows);
  if (!adapter.mask) return device_.run(op::Matmul{.out = d_in, .a = d_thin, .b = adapter.a, .accumulate = true});
  const Tensor d_dropped = dropped_.view(d_in.rows, d_in.cols);
  for (int64_t row = 0; row < adapter.a.rows; row += rank_) {
    device_.run(op::Matmul{.out = d_dropped, .a = d_thin.col_range(row, rank_), .b = adapter.a.row_range(row, rank_)});
    device_.run(op::Add{d_in, d_in, dropped(d_dropped, adapter, row, first_input)});
  }
}

}  // namespace trireme
