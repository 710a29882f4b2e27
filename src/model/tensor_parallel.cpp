#include "model/tensor_parallel.h"

namespace trireme {

TensorParallel::TensorParallel(Arena& arena, Collectives& group, int64_t width, const PassSettings& settings)
    : device_(arena.device()), group_(group) {
  const Use use = group.size() > 1 ? Use::kCommunication : Use::kWorkspace;
  gathered_ = arena.take(use, settings.dtype, settings.tokens, width);
  terms_ = arena.take(use, settings.dtype, settings.tokens, width);
}

Tensor TensorParallel::room_to_gather(const Tensor& local) const {
  if (group_.size() == 1 && local.dtype == gathered_.dtype) return {};
  return gathered_.row_range(group_.rank() * local.rows, local.rows);
}

Tensor TensorParallel::gather(const Tensor& local) {
  const Tensor own = room_to_gather(local);
  if (!own) return local;
  if (own.address != local.address) device_.run(op::Copy{own, local});
  const Tensor all = gathered_.first_rows(local.rows * group_.size());
  group_.wait(group_.all_gather(all));
  return all;
}

Tensor TensorParallel::scatter(const Tensor& terms) {
  group_.wait(group_.reduce_scatter(terms));
  return group_.slice_of(terms);
}

}  // namespace trireme
