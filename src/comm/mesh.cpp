#include "comm/mesh.h"

#include <algorithm>
#include <numeric>

namespace trireme {

int MeshShape::rank_of(const MeshPoint& point) const {
  return ((point.stage * replicas + point.replica) * shards + point.shard) * tensor + point.tensor;
}

MeshPoint MeshShape::point_of(int rank) const {
  return {rank % tensor, rank / tensor % shards, rank / (tensor * shards) % replicas, rank / (tensor * data())};
}

MeshShape MeshShape::for_experts() const {
  const int own_shards = shards / std::gcd(shards, expert);
  return {.tensor = tensor * expert, .shards = own_shards, .replicas = data() / expert / own_shards, .stages = stages};
}

Mesh::Mesh(Collectives& world, const MeshShape& shape, WithinStage /*tag*/)
    : world_(world),
      shape_(shape),
      here_(shape.point_of(world.rank())),
      tensor_(along(&MeshPoint::tensor, shape.tensor)),
      shards_(along(&MeshPoint::shard, shape.shards)),
      replicas_(along(&MeshPoint::replica, shape.replicas)) {}

Mesh::Mesh(Collectives& world, const MeshShape& shape) : Mesh(world, shape, WithinStage{}) {
  pipeline_ = along(&MeshPoint::stage, shape.stages);
  pipeline_ends_ = along(&MeshPoint::stage, shape.stages, std::max(1, shape.stages - 1));
  pipeline_->connect_neighbours();
  if (shape.expert > 1) experts_ = std::make_unique<Mesh>(world, shape.for_experts(), WithinStage{});
}

// The ranks that differ from this one only along `axis`, by multiples of `step`.
std::unique_ptr<Collectives> Mesh::along(int MeshPoint::*axis, int count, int step) const {
  expect(shape_.ranks() == world_.size(), "the mesh holds every rank");
  std::vector<int> members;
  MeshPoint point = here_;
  for (point.*axis = here_.*axis % step; point.*axis < count; point.*axis += step)
    members.push_back(shape_.rank_of(point));
  return world_.split(members);
}

}  // namespace trireme
