// Traces one update of each job that it is given, as planned for an H100, and prints each op's launches and bytes.
// It needs no GPU. A test holds the output to counts.tsv, so a change that costs a GPU time shows in that file.

#include <fmt/format.h>

#include <iostream>
#include <map>
#include <span>
#include <string>

#include "device/op_name.h"
#include "job/job_file.h"
#include "op_bytes.h"
#include "plan/resolve.h"

namespace trireme {
namespace {

struct Count {
  int64_t launches = 0;
  int64_t bytes = 0;
};

void print_counts(const fs::path& file) {
  const Job job = read_job(file, {});
  Inputs inputs(job, {}, Inputs::Use::kPlan);
  const PlanningData data(job, inputs);
  const Cluster cluster{.device = find_profile("h100"), .ranks_per_node = 8, .host_memory = int64_t{1} << 40};
  TracedRank traced(resolve(job, data.workload, cluster).settings, 0);
  traced.step.update(std::span(data.batch).first(1), 0, 0);

  std::map<std::string, Count> counts;
  traced.device.on_launch = [&](const Op& op) {
    for (const std::string_view name : {name_of(op), std::string_view("all")}) {
      Count& count = counts[std::string(name)];
      ++count.launches;
      count.bytes += std::visit(OpBytes{}, op);
    }
  };
  traced.step.update(data.batch, 1, 0);
  for (const auto& [name, count] : counts)
    fmt::print("{}\t{}\t{}\t{}\n", file.stem().string(), name, count.launches, divide_up(count.bytes, 1'000'000));
}

}  // namespace
}  // namespace trireme

int main(int argc, char** argv) {
  try {
    fmt::print("job\top\tlaunches\tmegabytes\n");
    for (const char* file : std::span(argv, argc).subspan(1)) trireme::print_counts(file);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
