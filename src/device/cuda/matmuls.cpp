#include "device/cuda/matmuls.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "device/cuda/matmul_shapes.h"

namespace trireme::cuda {

Matmuls::Matmuls(Gpu& gpu, const kernels::Queue& queue, bool timed) : gpu_(gpu), queue_(queue), timed_(timed) {
  if (!timed) return;
  for (Trial& trial : trials_) trial = {gpu.make_timed_event(), gpu.make_timed_event()};
}

void Matmuls::run(const op::Matmul& op) {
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

bool Matmuls::try_to_run(const op::Matmul& op) {
  Known& known = known_for(op);
  const MatmulOperands operands = operands_of(op);
  if (timed_ && run_trial(known, operands)) return true;
  while (const std::optional<int> leader = known.autotuner.leader()) {
    if (run_candidate(known, *leader, operands)) return true;
  }
  return false;
}

Matmuls::Known& Matmuls::known_for(const op::Matmul& op) {
  constexpr size_t kMostShapes = 16384;
  const MatmulShape shape = shape_of(op);
  if (const auto found = known_.find(shape); found != known_.end()) return found->second;

  if (known_.size() == kMostShapes) {
    known_.clear();
    trials_collected_ = trials_started_;
  }
  std::unique_ptr<MatmulPlan> plan = gpu_.plan_matmul(shape, op.bias.address, Autotuner::kMostCandidates);
  const Autotuner autotuner(plan->candidates());
  return known_.emplace(shape, Known{std::move(plan), autotuner}).first->second;
}

bool Matmuls::run_candidate(Known& known, int candidate, const MatmulOperands& operands) {
  const bool ran = known.plan->run(candidate, operands, queue_.workspace, queue_.stream);
  if (!ran) known.autotuner.disqualify(candidate);
  return ran;
}

bool Matmuls::run_trial(Known& known, const MatmulOperands& operands) {
  if (trials_started_ - trials_collected_ == kMostTrialsInFlight) return false;
  const std::optional<int> candidate = known.autotuner.next_trial();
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

void Matmuls::collect_times() {
  for (; trials_collected_ < trials_started_; ++trials_collected_) {
    const Trial& trial = trials_[trials_collected_ % kMostTrialsInFlight];
    const std::optional<float> time = gpu_.milliseconds_between(trial.start, trial.end);
    if (!time) return;
    trial.known->autotuner.report(trial.candidate, *time);
  }
}

}  // namespace trireme::cuda
