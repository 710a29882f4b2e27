#include "model/classifier.h"

namespace trireme {

Classifier::Classifier(Arena& arena, Buffers& buffers, int tensor_degree, const ClassifierSpec& spec, int64_t width,
                       const Layer& ending, const PassSettings& settings)
    : device_(arena.device()),
      spec_(spec),
      module_(ending[spec_.module]),
      degree_(tensor_degree),
      chosen_(arena.take(Use::kWorkspace, settings.dtype, settings.tokens, width)),
      sums_(arena.take(Use::kWorkspace, DType::kF32, settings.texts, width)),
      pooled_(arena.take(Use::kWorkspace, settings.dtype, settings.texts, width)),
      features_(arena.take(Use::kWorkspace, settings.dtype, settings.texts, width)),
      logits_(arena.take(Use::kWorkspace, DType::kF32, settings.texts, spec_.classes)),
      d_logits_(arena.take(Use::kWorkspace, settings.dtype, settings.texts, spec_.classes)) {
  if (spec_.transform) transform_.emplace(arena, buffers, *spec_.transform, ending, settings.dtype, settings.texts);
}

void Classifier::drop(const Tensor& values, const Pooling& pooling, DropSite site) const {
  const float rate = site == DropSite::kPooled ? spec_.pooled_dropout : spec_.dropout;
  if (pooling.draws && rate > 0)
    device_.run(op::Dropout{values, values, {rate, static_cast<uint32_t>(site), pooling.draws}});
}

Tensor Classifier::logits(const HeadPass& pass, const Pooling& pooling) {
  const int64_t rows = pooling.shares.cols;
  const Tensor chosen = chosen_.first_rows(pooling.texts.cols);
  const Tensor sums = sums_.first_rows(rows);
  const Tensor pooled = pooled_.first_rows(rows);
  const Tensor features = features_.first_rows(rows);
  device_.run(op::GatherRows{chosen, pass.hidden, pooling.tokens});
  device_.run(op::Zero{sums});
  device_.run(op::ScatterAddRows{sums, chosen, pooling.texts});
  device_.run(op::WeightedActivation{{pooled, sums, op::Function::kIdentity}, {pooling.shares}});
  drop(pooled, pooling, DropSite::kPooled);
  device_.run(op::Copy{features, transform_ ? transform_->forward(pass.ending, pooled) : pooled});
  drop(features, pooling, DropSite::kClassifier);
  device_.run(op::Matmul{.out = logits_.first_rows(rows),
                         .a = features,
                         .b = pass.ending.weight(module_),
                         .transpose_b = true,
                         .bias = pass.ending.weight(module_, Kind::kBias)});
  return logits_.first_rows(rows);
}

Tensor Classifier::clear_gradient(const Pooling& pooling) {
  const Tensor d_logits = d_logits_.first_rows(pooling.shares.cols);
  device_.run(op::Zero{d_logits});
  return d_logits;
}

void Classifier::backward(const HeadPass& pass, const Pooling& pooling) {
  const int64_t rows = pooling.shares.cols;
  const Tensor d_logits = d_logits_.first_rows(rows);
  const Tensor d_rows = sums_.first_rows(rows);
  const Tensor d_chosen = chosen_.first_rows(pooling.texts.cols);
  const bool accumulates = pass.ending.accumulates();
  if (degree_ > 1) device_.run(op::Scale{d_logits, d_logits, 1 / static_cast<float>(degree_)});
  if (const Tensor d_weight = pass.ending.gradient(module_)) {
    device_.run(op::Matmul{.out = d_weight,
                           .a = d_logits,
                           .b = features_.first_rows(rows),
                           .transpose_a = true,
                           .accumulate = accumulates});
  }
  if (const Tensor d_bias = pass.ending.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_logits});
  device_.run(op::Matmul{.out = d_rows, .a = d_logits, .b = pass.ending.weight(module_)});
  drop(d_rows, pooling, DropSite::kClassifier);
  if (transform_) transform_->backward(pass.ending, pooled_.first_rows(rows), d_rows, accumulates);
  drop(d_rows, pooling, DropSite::kPooled);
  device_.run(op::WeightedActivation{{d_rows, d_rows, op::Function::kIdentity}, {pooling.shares}});
  device_.run(op::GatherRows{d_chosen, d_rows, pooling.texts});
  device_.run(op::ScatterAddRows{pass.d_hidden, d_chosen, pooling.tokens});
}

}  // namespace trireme
