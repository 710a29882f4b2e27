#include "comm/gpu_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {
namespace {

[[noreturn]] void refuse_sharing(std::span<const VisibleGpus> ranks, const VisibleGpus& loser) {
  std::vector<std::string> rivals;
  std::set<std::string> gpus;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const std::vector<std::string>& uuids = ranks[rank].uuids;
    if (std::ranges::find_first_of(uuids, loser.uuids) == uuids.end()) continue;
    rivals.push_back(std::to_string(rank));
    gpus.insert(uuids.begin(), uuids.end());
  }
  throw InputError("",
                   fmt::format("ranks {} on {} see {} between them, and each rank needs a GPU of its own",
                               list_of(rivals, "and", 8), loser.host, count_of(std::ssize(gpus), "GPU")),
                   "start one rank for each GPU, and check CUDA_VISIBLE_DEVICES and Slurm's --gpus-per-node; or set "
                   "train.device=cpu");
}

}  // namespace

// GPUs are told apart by their UUIDs alone: containers on one machine have host names of their own.
std::vector<int> assign_gpus(std::span<const VisibleGpus> ranks) {
  std::vector<size_t> turns(ranks.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::ranges::stable_sort(turns, {}, [&](size_t rank) { return ranks[rank].uuids.size(); });

  std::vector<int> choices(ranks.size());
  std::set<std::string> taken;
  for (const size_t rank : turns) {
    const std::vector<std::string>& uuids = ranks[rank].uuids;
    const auto free = std::ranges::find_if(uuids, [&](const std::string& uuid) { return !taken.contains(uuid); });
    if (free == uuids.end()) refuse_sharing(ranks, ranks[rank]);
    taken.insert(*free);
    choices[rank] = static_cast<int>(free - uuids.begin());
  }
  return choices;
}

std::vector<int> processors_for_gpu(std::span<const int> allowed, std::span<const int> near, int sharers) {
  constexpr int64_t kFewestEach = 2;
  std::vector<int> both;
  std::ranges::set_intersection(allowed, near, std::back_inserter(both));
  if (std::ssize(both) < kFewestEach * sharers) both.assign(allowed.begin(), allowed.end());
  return both;
}

}  // namespace trireme
