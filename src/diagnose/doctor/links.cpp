#include "diagnose/doctor/links.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <set>
#include <sstream>

#include "base/clock.h"
#include "base/wording.h"
#include "diagnose/doctor/group_memory.h"

namespace trireme {
namespace {

constexpr size_t kMostLinksListed = 6;

// The least of several tries, since noise only adds time. The first also waits for the peer to be ready.
double seconds_one_way(Collectives& world, Device& device, int peer, const Tensor& message, int tries) {
  double least = std::numeric_limits<double>::max();
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    if (world.rank() < peer) world.wait(world.send(message, peer));
    world.wait(world.receive(message, peer));
    if (world.rank() > peer) world.wait(world.send(message, peer));
    device.synchronize();
    least = std::min(least, seconds_since(start));
  }
  return least / 2;
}

std::vector<int> first_ranks_of(std::span<const std::string> hosts) {
  std::vector<int> ranks;
  std::set<std::string_view> seen;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    if (seen.insert(hosts[rank]).second) ranks.push_back(rank);
  }
  return ranks.size() == 1 && hosts.size() > 1 ? std::vector{0, 1} : ranks;
}

std::string speed_of(const Link& link) { return fmt::format("{:.3g} GB/s", link.bytes_per_second / 1e9); }

}  // namespace

std::vector<Link> measure_links(Collectives& world, std::span<const std::string> hosts, Device* gpu) {
  const std::vector<int> ends = first_ranks_of(hosts);
  const auto count = static_cast<int>(ends.size());
  const auto own = static_cast<int>(std::ranges::find(ends, world.rank()) - ends.begin());
  // Large enough that the time is the link's, and not that of starting and ending.
  const int64_t bytes = own >= count ? 0 : int64_t{gpu != nullptr ? 128 : 8} << 20;
  GroupMemory memory(gpu, bytes);
  const Tensor data = memory.arena().take(Use::kCommunication, DType::kF32, 1, bytes / size_of(DType::kF32));
  std::string report;
  // In round r, the hosts whose numbers add up to r meet.
  for (int round = 0; round < count && own < count; ++round) {
    const int peer = ends[(round - own + count) % count];
    if (peer == world.rank()) continue;
    const double small = seconds_one_way(world, memory.device(), peer, data.col_range(0, 1), 20);
    const double large = seconds_one_way(world, memory.device(), peer, data, 4);
    if (world.rank() < peer)
      report += fmt::format("{} {} {:.4g} {:.4g} ", world.rank(), peer, static_cast<double>(bytes) / large, small);
  }

  std::vector<Link> links;
  for (const std::string& text : world.exchange(report)) {
    std::istringstream stream(text);
    for (Link link{}; stream >> link.from >> link.to >> link.bytes_per_second >> link.seconds;) links.push_back(link);
  }
  std::ranges::sort(links, {}, [](const Link& link) { return std::pair(link.from, link.to); });
  return links;
}

Check check_links(std::span<const Link> links, std::span<const std::string> hosts) {
  const auto describe = [&](const Link& link) {
    const std::string ends = hosts[link.from] == hosts[link.to]
                                 ? "within " + hosts[link.from]
                                 : fmt::format("{} to {}", hosts[link.from], hosts[link.to]);
    return fmt::format("{}: {} and {:.0f} us", ends, speed_of(link), link.seconds * 1e6);
  };
  std::vector<Link> sorted(links.begin(), links.end());
  std::ranges::sort(sorted, {}, &Link::bytes_per_second);
  const Link& median = sorted[sorted.size() / 2];

  Check check{"bandwidth"};
  if (links.size() > kMostLinksListed) {
    check.finding = fmt::format("{} pairs of hosts, from {} to {}, with a median of {}; the slowest are", links.size(),
                                speed_of(sorted.front()), speed_of(sorted.back()), speed_of(median));
  }
  for (size_t i = 0; i < std::min(sorted.size(), kMostLinksListed); ++i) {
    const bool is_slow = sorted[i].bytes_per_second < median.bytes_per_second / 2;
    check.finding +=
        (check.finding.empty() ? "" : "\n") + describe(sorted[i]) + (is_slow ? ", under half the median" : "");
    if (is_slow) check.state = Check::State::kWarning;
  }
  if (check.state != Check::State::kOk)
    check.fix =
        "all ranks wait for the slowest link: check the adapter, cable and other traffic of the host that those pairs "
        "share, or leave it out";
  return check;
}

}  // namespace trireme
