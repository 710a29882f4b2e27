#include "model/tensor_parallel.h"

#include <array>

namespace trireme {

TensorParallel::TensorParallel(Arena& arena, Collectives& group, int64_t width, const PassSettings& settings)
    : device_(arena.device()), group_(group), stripe_tokens_(settings.stripe_tokens) {
  const Use use = group.size() > 1 ? Use::kCommunication : Use::kWorkspace;
  gathered_ = arena.take(use, settings.dtype, settings.tokens, width);
  terms_ = arena.take(use, settings.dtype, settings.tokens, width);
}

Tensor TensorParallel::room_to_gather(const Tensor& local) const {
  if (group_.size() == 1 && local.dtype == gathered_.dtype) return {};
  return gathered_.row_range(group_.rank() * local.rows, local.rows);
}

std::pair<Tensor, Request> TensorParallel::start_gather(const Tensor& local) {
  const Tensor own = room_to_gather(local);
  if (!own) return {local, {}};
  if (own.address != local.address) device_.run(op::Copy{own, local});
  const Tensor all = gathered_.first_rows(local.rows * group_.size());
  return {all, group_.all_gather(all)};
}

Tensor TensorParallel::gather(const Tensor& local) {
  const auto [all, transfer] = start_gather(local);
  group_.wait(transfer);
  return all;
}

Tensor TensorParallel::scatter(const Tensor& terms) {
  group_.wait(group_.reduce_scatter(terms));
  return group_.slice_of(terms);
}

int64_t TensorParallel::count_stripes(int64_t tokens) const {
  int64_t count = degree() > 1 && stripe_tokens_ > 0 ? kMostStripes : 1;
  while (count > 1 && (tokens < count * stripe_tokens_ || tokens / degree() % count != 0)) count /= 2;
  return count;
}

// `local` may lie in `gathered_`, so the stripes go to the other buffer.
void TensorParallel::gather_stripes(const Tensor& local, bool may_cut, StripeBody body) {
  const int64_t count = may_cut ? count_stripes(local.rows * degree()) : 1;
  if (count == 1) return body({}, gather(local));
  const int64_t rows = local.rows * degree() / count;
  std::array<Request, kMostStripes> transfers;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor all = terms_.row_range(i * rows, rows);
    device_.run(op::Copy{group_.slice_of(all), Stripe{i, count}.of(local)});
    transfers[i] = group_.all_gather(all);
  }
  for (int64_t i = 0; i < count; ++i) {
    group_.wait(transfers[i]);
    body({i, count}, terms_.row_range(i * rows, rows));
  }
}

Tensor TensorParallel::scatter_stripes(int64_t tokens, bool may_cut, StripeBody body) {
  const int64_t count = may_cut ? count_stripes(tokens) : 1;
  const int64_t rows = tokens / count;
  std::array<Request, kMostStripes> transfers;
  for (int64_t i = 0; i < count; ++i) {
    body({i, count}, terms_.row_range(i * rows, rows));
    transfers[i] = group_.reduce_scatter(terms_.row_range(i * rows, rows));
  }
  const Tensor sum = count == 1 ? group_.slice_of(terms(tokens)) : gathered_.first_rows(tokens / degree());
  for (int64_t i = 0; i < count; ++i) {
    group_.wait(transfers[i]);
    if (count > 1) device_.run(op::Copy{Stripe{i, count}.of(sum), group_.slice_of(terms_.row_range(i * rows, rows))});
  }
  return sum;
}

}  // namespace trireme
