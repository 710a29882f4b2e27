#pragma once

#include <memory>

#include "comm/collectives.h"

namespace trireme {

// Where a rank stands, or how many ranks there are, along each axis. Data parallelism is two of them: ranks that
// shard one copy of the training state between them, and groups of those that replicate it.
struct MeshPoint {
  int tensor = 0;
  int shard = 0;
  int replica = 0;
  int stage = 0;
};

// Ranks are numbered with `tensor` fastest, so the groups that talk most are neighbours and share a node.
struct MeshShape {
  int tensor = 1;
  int shards = 1;
  int replicas = 1;
  int stages = 1;
  int expert = 1;  // neighbouring data-parallel ranks over which the experts are spread

  int data() const { return shards * replicas; }
  int ranks() const { return tensor * data() * stages; }
  int rank_of(const MeshPoint& point) const;
  MeshPoint point_of(int rank) const;
  // The same ranks as experts see them. `tensor` is then the expert group: all that hold one copy between them.
  MeshShape for_experts() const;
};

// The groups that one rank belongs to.
class Mesh {
 public:
  struct WithinStage {};

  Mesh(Collectives& world, const MeshShape& shape);
  // Without the pipeline's groups.
  Mesh(Collectives& world, const MeshShape& shape, WithinStage /*tag*/);

  const MeshShape& shape() const { return shape_; }
  const MeshPoint& here() const { return here_; }
  int data_rank() const { return here_.replica * shape_.shards + here_.shard; }

  Collectives& world() const { return world_; }
  Collectives& tensor() const { return *tensor_; }
  Collectives& shards() const { return *shards_; }
  Collectives& replicas() const { return *replicas_; }
  Collectives& pipeline() const { return *pipeline_; }
  // The first and the last stage, which both hold a tied embedding. A stage between them is alone in it.
  Collectives& pipeline_ends() const { return *pipeline_ends_; }
  // See MeshShape::for_experts. It has no pipeline groups of its own.
  const Mesh& experts() const { return experts_ ? *experts_ : *this; }

 private:
  std::unique_ptr<Collectives> along(int MeshPoint::*axis, int count, int step = 1) const;

  Collectives& world_;
  MeshShape shape_;
  MeshPoint here_;
  std::unique_ptr<Collectives> tensor_;
  std::unique_ptr<Collectives> shards_;
  std::unique_ptr<Collectives> replicas_;
  std::unique_ptr<Collectives> pipeline_;
  std::unique_ptr<Collectives> pipeline_ends_;
  std::unique_ptr<Mesh> experts_;
};

}  // namespace trireme
