#include "device/op_outcome.h"

#include <fmt/format.h>

#include <cmath>

namespace trireme::test {

OpOutcome outcome_of(const OpCase& op_case, Device& device, DType dtype) {
  OpBench bench(device, dtype, 8 << 20);
  op_case.set_up(bench);
  bench.run(bench.forward);
  bench.run(bench.backward);
  OpOutcome tensors;
  for (const Tensor& tensor : bench.contents()) tensors.push_back(bench.read(tensor));
  return tensors;
}

std::string first_difference(const OpOutcome& actual, const OpOutcome& expected, double tolerance) {
  for (size_t t = 0; t < expected.size(); ++t) {
    double squares = 0;
    double count = 0;
    for (const double value : expected[t]) {
      squares += std::isnan(value) ? 0 : value * value;
      count += std::isnan(value) ? 0 : 1;
    }
    const double rms = std::sqrt(squares / count);
    for (size_t i = 0; i < expected[t].size(); ++i) {
      const double want = expected[t][i];
      const double got = actual[t][i];
      if (std::isnan(want) ? std::isnan(got) : std::fabs(got - want) <= tolerance * (std::fabs(want) + rms)) continue;
      return fmt::format("tensor {}, element {}: {} is not {}", t, i, got, want);
    }
  }
  return "";
}

}  // namespace trireme::test
