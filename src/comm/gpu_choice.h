#pragma once

// Which GPU and which cores fall to each rank. All ranks come to the same answer from the same facts.

#include <span>
#include <string>
#include <vector>

namespace trireme {

struct VisibleGpus {
  std::string host;
  std::vector<std::string> uuids;  // in the order of that rank's own numbers
};

// For each rank, an index into its own list. Ranks that see the same GPUs take them in order; one that its launcher
// has confined to a few keeps to those. Throws an InputError if some would have to share.
std::vector<int> assign_gpus(std::span<const VisibleGpus> ranks);

// Of the processors that a rank is `allowed`, those `near` its GPU. But all of them, if the `sharers` that are in the
// same position would be left with too few to launch kernels and drive NCCL at once. The lists are sorted.
std::vector<int> processors_for_gpu(std::span<const int> allowed, std::span<const int> near, int sharers);

}  // namespace trireme
