#include "device/cuda/products.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "device/cuda/product_shapes.h"

namespace trireme::cuda {

Products::Products(Gpu& gpu, const kernels::Queue& queue, bool timed) : gpu_(gpu), queue_(queue), timed_(timed) {
  if (!timed) return;
  for (Trial& trial : trials_) trial = {gpu.make_timed_event(), gpu.make_timed_event()};
}

void Products::run(const op::Matmul& op) {
  collect_times();
  if (op.bias && bias_suits_epilogue(op) && try_to_run(op)) return;

  op::Matmul plain = op;
  if (op.bias) {
    gpu_.launch(kernels::SpreadBias{op.out, op.bias, op.accumulate}, queue_);
    plain.bias = {};
    plain.accumulate = true;
  }
  if (try_to_run(plain)) return;
  gpu_.launch(plain, queue_);
  if (std::exchange(warned_, true)) return;
  log::warning(
      "cuBLASLt has no algorithm for {} matrices of {} x {} and {} x {} into {}, so a far slower kernel "
      "multiplies them; try a newer CUDA toolkit, and please report it with the job file",
      name_of(op.a.dtype), op.out.rows, op.depth(), op.depth(), op.out.cols, name_of(op.out.dtype));
}

bool Products::try_to_run(const op::Matmul& op) {
  Known& known = known_for(op);
  const ProductOperands operands = operands_of(op);
  if (timed_ && run_trial(known, operands)) return true;
  while (const std::optional<int> leader = known.tournament.leader()) {
    if (run_candidate(known, *leader, operands)) return true;
  }
  return false;
}

Products::Known& Products::known_for(const op::Matmul& op) {
  constexpr size_t kMostShapes = 16384;
  const ProductShape shape = shape_of(op);
  if (const auto found = known_.find(shape); found != known_.end()) return found->second;

  if (known_.size() == kMostShapes) {
    known_.clear();
    trials_collected_ = trials_started_;
  }
  std::unique_ptr<ProductPlan> plan = gpu_.plan_product(shape, op.bias.address, Tournament::kMostCandidates);
  const Tournament tournament(plan->candidates());
  return known_.emplace(shape, Known{std::move(plan), tournament}).first->second;
}

bool Products::run_candidate(Known& known, int candidate, const ProductOperands& operands) {
  const bool ran = known.plan->run(candidate, operands, queue_.workspace, queue_.stream);
  if (!ran) known.tournament.disqualify(candidate);
  return ran;
}

bool Products::run_trial(Known& known, const ProductOperands& operands) {
  if (trials_started_ - trials_collected_ == kMostTrialsInFlight) return false;
  const std::optional<int> candidate = known.tournament.next_trial();
  if (!candidate) return false;

  Trial& trial = trials_[trials_started_ % kMostTrialsInFlight];
  gpu_.record(trial.start, queue_.stream);
  if (!run_candidate(known, *candidate, operands)) return false;
  gpu_.record(trial.end, queue_.stream);
  trial.known = &known;
  trial.candidate = *candidate;
  ++trials_started_;
  return true;
}

void Products::collect_times() {
  for (; trials_collected_ < trials_started_; ++trials_collected_) {
    const Trial& trial = trials_[trials_collected_ % kMostTrialsInFlight];
    const std::optional<float> time = gpu_.milliseconds_between(trial.start, trial.end);
    if (!time) return;
    trial.known->tournament.report(trial.candidate, *time);
  }
}

}  // namespace trireme::cuda
