#pragma once

// Processors as the kernel numbers them, in rising order.

#include <span>
#include <string>
#include <vector>

#include "base/files.h"

namespace trireme {

std::vector<int> allowed_processors();
// Those of the NUMA node of the PCI device "0000:3b:00.0"; none if that is not known. `root` stands for "/" in tests.
std::vector<int> processors_near(const std::string& pci_bus_id, const fs::path& root = "/");

// Moves all threads there. Memory that they touch first from now on comes from the same node.
void bind_to_processors(std::span<const int> processors);

}  // namespace trireme
