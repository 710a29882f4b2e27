#include "comm/nccl/warm_up.h"

#include <cstdlib>

#include "device/arena.h"

namespace trireme::nccl {

void set_default_variables() {
  // A rank's communicators run side by side. From NCCL 2.26 on, this keeps their kernels in the order of the calls.
  ::setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*replace=*/0);
  // From 2.22 on, NCCL would connect an algorithm only when it first meets a size that suits it.
  ::setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);
}

void warm_up(const Mesh& mesh, Device& device) {
  constexpr int64_t kEach = 256;  // elements for each rank
  Collectives& world = mesh.world();
  Arena arena(device, kEach * world.size() * size_of(DType::kF32));
  const Tensor buffer = arena.take(Use::kCommunication, DType::kF32, 1, kEach * world.size());
  device.run(op::Zero{buffer});
  const Mesh& experts = mesh.experts();
  std::vector groups = {&world, &mesh.tensor(), &mesh.shards(), &mesh.replicas(), &mesh.pipeline_ends()};
  if (&experts != &mesh) groups.insert(groups.end(), {&experts.tensor(), &experts.shards(), &experts.replicas()});
  for (Collectives* group : groups) {
    const Tensor data = buffer.col_range(0, kEach * group->size());
    group->wait(group->all_reduce(data));
    group->wait(group->reduce_scatter(data));
    group->wait(group->all_gather(data));
  }
  // A mesh connects the pipeline's neighbours as it is made. For an export, the first replica sends to rank 0.
  for (int sender = 1; sender < world.size(); ++sender) {
    if (mesh.shape().point_of(sender).replica != 0 && experts.shape().point_of(sender).replica != 0) continue;
    if (world.rank() == 0) world.wait(world.receive(buffer.col_range(0, kEach), sender));
    if (world.rank() == sender) world.wait(world.send(buffer.col_range(0, kEach), 0));
  }
  device.synchronize();
}

}  // namespace trireme::nccl
