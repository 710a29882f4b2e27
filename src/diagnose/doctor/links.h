#pragma once

#include <span>
#include <string>
#include <vector>

#include "comm/collectives.h"
#include "device/device.h"
#include "diagnose/doctor/check.h"

namespace trireme {

// The speed of messages between the first ranks of two hosts.
struct Link {
  int from;
  int to;
  double bytes_per_second;  // one way at a time
  double seconds;           // that a small message takes
};

// Every pair of hosts, with each host in one pair at a time; or with one host, its first two ranks. `hosts` is by
// rank. All ranks call it, and all get all links.
std::vector<Link> measure_links(Collectives& world, std::span<const std::string> hosts, Device* gpu = nullptr);

// Sums the links up, and warns of those that are far slower than most.
Check check_links(std::span<const Link> links, std::span<const std::string> hosts);

}  // namespace trireme
