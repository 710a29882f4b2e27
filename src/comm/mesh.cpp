#include "comm/mesh.h"

#include <algorithm>

namespace trireme {

int MeshShape::rank_of(const MeshPoint& point) const {
  return ((point.stage * replicas + point.replica) * shards + point.shard) * tensor + point.tensor;
}

MeshPoint MeshShape::point_of(int rank) const {
  return {rank % tensor, rank / tensor % shards, rank / (tensor * shards) % replicas, rank / (tensor * data())};
}

Mesh::Mesh(Collectives& world, const MeshShape& shape)
    : world_(world),
      shape_(shape),
      here_(shape.point_of(world.rank())),
      tensor_(along(&MeshPoint::tensor, shape.tensor)),
      shards_(along(&MeshPoint::shard, shape.shards)),
      replicas_(along(&MeshPoint::replica, shape.replicas)),
      pipeline_(along(&MeshPoint::stage, shape.stages)),
      pipeline_ends_(along(&MeshPoint::stage, shape.stages, std::max(1, shape.stages - 1))) {
  pipeline_->connect_neighbours();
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
