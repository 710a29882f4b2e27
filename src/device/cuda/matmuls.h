#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "device/cuda/autotuner.h"
#include "device/cuda/gpu.h"

namespace trireme::cuda {

// Matmuls through cuBLASLt, with a cached plan for each shape.
//
// Algorithms are timed on the job's own matmuls: a shape's early calls each use another candidate, between two events
// that are read once they have passed. Nothing runs twice, so an output that is added to stays right, no memory is
// needed to try things in, and the host never waits. What cuBLASLt declines goes to our own, far slower kernel.
class Matmuls {
 public:
  Matmuls(Gpu& gpu, const kernels::Queue& queue, bool timed);

  void run(const op::Matmul& op);

 private:
  struct Known {
    std::unique_ptr<MatmulPlan> plan;
    Autotuner autotuner;
  };
  struct Trial {
    Gpu::Event start = nullptr;
    Gpu::Event end = nullptr;
    Known* known = nullptr;
    int candidate = 0;
  };
  static constexpr int kMostTrialsInFlight = 128;

  // False, with nothing done, if cuBLASLt has no algorithm for it.
  bool try_to_run(const op::Matmul& op);
  Known& known_for(const op::Matmul& op);
  bool run_candidate(Known& known, int candidate, const MatmulOperands& operands);
  bool run_trial(Known& known, const MatmulOperands& operands);
  void collect_times();

  Gpu& gpu_;
  kernels::Queue queue_;
  bool timed_;
  std::map<MatmulShape, Known> known_;
  std::array<Trial, kMostTrialsInFlight> trials_;  // a ring
  int64_t trials_started_ = 0;
  int64_t trials_collected_ = 0;
  bool warned_ = false;
};

}  // namespace trireme::cuda
