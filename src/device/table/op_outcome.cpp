#include "device/table/op_outcome.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "device/op_name.h"
#include "device/trace/trace_device.h"

namespace trireme {
namespace {

std::vector<Op> set_up(const OpCase& op_case, OpBench& bench) {
  op_case.set_up(bench);
  std::vector<Op> ops = bench.forward;
  ops.insert(ops.end(), bench.backward.begin(), bench.backward.end());
  return ops;
}

int64_t arena_bytes(const OpCase& op_case) { return op_case.kind == OpCase::kLarge ? 32 << 20 : 8 << 20; }

// Of the values that are numbers.
double rms_of(std::span<const double> values) {
  double squares = 0;
  double count = 0;
  for (const double value : values) {
    squares += std::isnan(value) ? 0 : value * value;
    count += std::isnan(value) ? 0 : 1;
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

}  // namespace

std::vector<Op> ops_of(const OpCase& op_case, DType dtype) {
  TraceDevice device;
  OpBench bench(device, dtype, Arena::kUnlimited);
  return set_up(op_case, bench);
}

OpOutcome outcome_of(const OpCase& op_case, Device& device, DType dtype, size_t most_ops) {
  OpBench bench(device, dtype, arena_bytes(op_case));
  const std::vector<Op> ops = set_up(op_case, bench);
  bench.run(std::span(ops).first(std::min(most_ops, ops.size())));
  OpOutcome tensors;
  for (const Tensor& tensor : bench.contents()) tensors.push_back(bench.read(tensor));
  return tensors;
}

AttributedOutcome attributed_outcome_of(const OpCase& op_case, Device& device, DType dtype) {
  OpBench bench(device, dtype, arena_bytes(op_case));
  const std::vector<Op> ops = set_up(op_case, bench);
  AttributedOutcome outcome{.writers = std::vector<std::string_view>(bench.contents().size())};
  for (const Tensor& tensor : bench.contents()) outcome.tensors.push_back(bench.read(tensor));
  for (const Op& op : ops) {
    device.run(op);
    for (size_t t = 0; t < outcome.tensors.size(); ++t) {
      std::vector<double> now = bench.read(bench.contents()[t]);
      if (std::memcmp(now.data(), outcome.tensors[t].data(), now.size() * sizeof(double)) != 0)
        outcome.writers[t] = name_of(op);
      outcome.tensors[t] = std::move(now);
    }
  }
  return outcome;
}

Comparison compare(const OpOutcome& actual, const OpOutcome& expected, double tolerance, size_t stretch) {
  Comparison result;
  for (size_t t = 0; t < expected.size(); ++t) {
    const std::span<const double> values = expected[t];
    const double whole_rms = rms_of(values);
    double rms = whole_rms;
    double& worst = result.shares.emplace_back(0);
    for (size_t i = 0; i < values.size(); ++i) {
      if (stretch > 0 && i % stretch == 0)
        rms = std::max(whole_rms, rms_of(values.subspan(i, std::min(stretch, values.size() - i))));
      const double want = values[i];
      const double got = actual[t][i];
      if (got == want || (std::isnan(want) && std::isnan(got))) continue;
      const double share = std::fabs(got - want) / (tolerance * (std::fabs(want) + rms));
      worst = std::isnan(share) ? std::numeric_limits<double>::infinity() : std::max(worst, share);
      if (worst > 1 && result.first_difference.empty())
        result.first_difference = fmt::format("tensor {}, element {}: {} is not {}", t, i, got, want);
    }
  }
  return result;
}

}  // namespace trireme
