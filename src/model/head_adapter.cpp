#include "model/head_adapter.h"

namespace trireme {

HeadAdapter::HeadAdapter(Arena& arena, const Module& table, const Lora& lora, const PassSettings& settings)
    : device_(arena.device()), table_(table), lora_(lora) {
  const int64_t rows = settings.head_rows;
  dropped_ = arena.take(Use::kWorkspace, settings.dtype, lora.dropout > 0 ? rows : 0, table[Kind::kAdapterIn].cols);
  hidden_ = arena.take(Use::kWorkspace, settings.dtype, rows, lora.rank);
  d_hidden_ = arena.take(Use::kWorkspace, DType::kF32, settings.backward ? rows : 0, lora.rank);
}

void HeadAdapter::begin_chunk(const OpenLayer& table, const Tensor& features, const Tensor& draws) {
  mask_ = draws && lora_.dropout > 0 ? DropMask{lora_.dropout, static_cast<uint32_t>(DropSite::kHeadAdapter), draws}
                                     : DropMask{};
  in_ = mask_ ? dropped_.first_rows(features.rows) : features;
  if (mask_) device_.run(op::Dropout{in_, features, mask_});
  device_.run(op::Matmul{.out = hidden_.first_rows(in_.rows),
                         .a = in_,
                         .b = table.weight(table_, Kind::kAdapterIn),
                         .transpose_b = true,
                         .scale = lora_.scale()});
}

void HeadAdapter::add_to(const OpenLayer& table, const Tensor& logits, int64_t first, float scale) {
  device_.run(op::Matmul{.out = logits,
                         .a = hidden_.first_rows(in_.rows),
                         .b = table.padded_weight(table_, Kind::kAdapterOut).row_range(first, logits.cols),
                         .transpose_b = true,
                         .accumulate = true,
                         .scale = scale});
}

void HeadAdapter::backward_slice(const OpenLayer& table, const Tensor& d_logits, int64_t first, bool accumulate) {
  device_.run(op::Matmul{.out = d_hidden_.first_rows(in_.rows),
                         .a = d_logits,
                         .b = table.padded_weight(table_, Kind::kAdapterOut).row_range(first, d_logits.cols),
                         .accumulate = first > 0,
                         .scale = lora_.scale()});
  device_.run(op::Matmul{.out = table.padded_gradient(table_, Kind::kAdapterOut).row_range(first, d_logits.cols),
                         .a = d_logits,
                         .b = hidden_.first_rows(in_.rows),
                         .transpose_a = true,
                         .accumulate = accumulate});
}

void HeadAdapter::backward(const OpenLayer& table, const Tensor& d_features, bool accumulate) {
  const Tensor d_hidden = hidden_.first_rows(in_.rows);
  const Tensor a = table.weight(table_, Kind::kAdapterIn);
  device_.run(op::Copy{d_hidden, d_hidden_.first_rows(in_.rows)});
  device_.run(op::Matmul{.out = table.gradient(table_, Kind::kAdapterIn),
                         .a = d_hidden,
                         .b = in_,
                         .transpose_a = true,
                         .accumulate = accumulate});
  if (!mask_) return device_.run(op::Matmul{.out = d_features, .a = d_hidden, .b = a, .accumulate = true});
  device_.run(op::Matmul{.out = in_, .a = d_hidden, .b = a});
  device_.run(op::Dropout{in_, in_, mask_});
  device_.run(op::Add{d_features, d_features, in_});
}

}  // namespace trireme
