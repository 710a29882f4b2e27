#include "diagnose/explain/job_shape.h"

#include <algorithm>

namespace trireme::diagnose {
namespace {

constexpr size_t kMostPids = 100'000;

// NCCL's "rank 5 nranks 16". The largest communicator is the world.
void read_communicator(const MarkedLine& line, const Match& match, JobShape& job) {
  const auto size = number_after(line.body, match.end, " ");
  const auto rank = number_before(line.body, match.begin);
  if (!size || !rank) return;
  job.world_size = std::max(job.world_size, *size);
  const auto pid = nccl_pid(line.body);
  if (!pid || job.by_pid.size() >= kMostPids) return;
  JobShape::Member& member = job.by_pid.try_emplace(*pid, JobShape::Member{*rank, *size}).first->second;
  if (*size > member.of) member = {*rank, *size};
  if (*size == member.of && *rank != member.rank) member.rank = kNobody;
}

// "tp=4" shows it and "tensor_parallel_size ... 1" does not; "TPU" is neither.
bool shows_tensor_parallelism(std::string_view body, const Match& match) {
  if (match.end - match.begin == 2) return number_after(body, match.end, " =:").value_or(0) > 1;
  const std::string_view rest = body.substr(match.end, 64);
  return number_after(rest, std::ranges::find_if(rest, is_digit) - rest.begin(), "") != 1;
}

}  // namespace

std::optional<int> nccl_pid(std::string_view text) {
  const size_t nccl = text.substr(0, 200).find("NCCL ");
  const size_t device = nccl == std::string_view::npos ? nccl : text.rfind(" [", nccl);
  const size_t thread = device == std::string_view::npos ? device : text.rfind(':', device);
  if (thread == std::string_view::npos || !number_before(text, device)) return std::nullopt;
  return number_before(text, thread);
}

void read_job_shape(const MarkedLine& line, JobShape& job) {
  for (const Match& match : line.matches) {
    switch (match.role) {
      case Role::kWorldSize:
        job.world_size = std::max(job.world_size, number_after(line.body, match.end, " ").value_or(0));
        break;
      case Role::kCommunicator: read_communicator(line, match, job); break;
      case Role::kNodeCount: job.has_several_hosts |= number_after(line.body, match.end, " =:") > 1; break;
      case Role::kSeveralHosts: job.has_several_hosts = true; break;
      case Role::kNodeLauncher: job.has_node_launcher = true; break;
      case Role::kPeerToPeer: job.has_peer_to_peer = true; break;
      case Role::kTensorParallel: job.has_tensor_parallelism |= shows_tensor_parallelism(line.body, match); break;
      default: break;
    }
  }
}

}  // namespace trireme::diagnose
