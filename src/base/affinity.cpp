#include "base/affinity.h"

#include <hwloc.h>

#include <fstream>
#include <memory>

namespace trireme {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;
using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

Bitmap make_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

Topology load_topology() {
  hwloc_topology_t raw = nullptr;
  Topology topology(hwloc_topology_init(&raw) == 0 ? raw : nullptr, hwloc_topology_destroy);
  if (topology && hwloc_topology_load(raw) != 0) topology.reset();
  return topology;
}

std::vector<int> members_of(const Bitmap& bitmap) {
  std::vector<int> members;
  const int last = hwloc_bitmap_last(bitmap.get());
  for (int each = 0; each <= last; ++each) {
    if (hwloc_bitmap_isset(bitmap.get(), each) != 0) members.push_back(each);
  }
  return members;
}

}  // namespace

std::vector<int> allowed_processors() {
  const Bitmap allowed = make_bitmap();
  if (const Topology topology = load_topology())
    hwloc_get_cpubind(topology.get(), allowed.get(), HWLOC_CPUBIND_PROCESS);
  return members_of(allowed);
}

std::vector<int> processors_near(const std::string& pci_bus_id, const fs::path& root) {
  std::string list;  // "0-23,48-71"
  std::ifstream(root / "sys/bus/pci/devices" / pci_bus_id / "local_cpulist") >> list;
  const Bitmap near = make_bitmap();
  return hwloc_bitmap_list_sscanf(near.get(), list.c_str()) == 0 ? members_of(near) : std::vector<int>();
}

void bind_to_processors(std::span<const int> processors) {
  const Bitmap wanted = make_bitmap();
  for (const int processor : processors) hwloc_bitmap_set(wanted.get(), processor);
  const Topology topology = load_topology();
  if (topology && !processors.empty()) hwloc_set_cpubind(topology.get(), wanted.get(), HWLOC_CPUBIND_PROCESS);
}

}  // namespace trireme
