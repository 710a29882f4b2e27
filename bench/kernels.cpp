// Times the op table's large cases on the CPU back end: forward and backward together, as a step runs them.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/machine.h"
#include "base/threads.h"
#include "device/cpu/cpu_device.h"
#include "device/table/op_table.h"

namespace trireme {
namespace {

void time_case(benchmark::State& state, const OpCase* op_case, DType dtype) {
  const auto device = make_cpu_device();
  OpBench bench(*device, dtype, int64_t{1} << 30);
  op_case->set_up(bench);
  const auto run = [&] {
    bench.run(bench.forward);
    bench.run(bench.backward);
  };
  run();  // makes the primitives
  // On a shared machine, the fastest run says more than the mean.
  double fastest = INFINITY;
  while (state.KeepRunning()) {
    const auto start = std::chrono::steady_clock::now();
    run();
    fastest = std::min(fastest, seconds_since(start));
  }
  state.counters["fastest_ms"] = 1e3 * fastest;
  if (bench.flops > 0) state.counters["FLOP"] = {bench.flops, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace
}  // namespace trireme

int main(int argc, char** argv) {
  using namespace trireme;
  set_thread_count(default_thread_count());
  for (const DType dtype : {DType::kBF16, DType::kF32}) {
    for (const OpCase& op_case : op_table()) {
      if (op_case.kind != OpCase::kTimed) continue;
      const std::string name = std::string(name_of(dtype)) + "/" + op_case.name;
      benchmark::RegisterBenchmark(name.c_str(), time_case, &op_case, dtype)
          ->Unit(benchmark::kMillisecond)
          ->UseRealTime();
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
