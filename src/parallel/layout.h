#pragma once

#include <cstdint>
#include <vector>

#include "comm/mesh.h"
#include "model/stage.h"

namespace trireme {

enum class Offload { kNone, kOptimizer, kAll };

// How a job is spread over ranks. It changes speed and memory, and never the training.
struct Layout {
  int ranks = 1;
  int tensor = 1;
  int pipeline = 1;
  int interleave = 1;   // ranges of blocks per pipeline stage
  int zero = 0;         // what data-parallel ranks shard: 1 optimizer state, 2 gradients too, 3 weights too
  int shard_group = 0;  // how many of them share one copy; 0 is all
  Offload offload = Offload::kNone;
  int expert = 1;  // data-parallel ranks over which the experts are spread, as well as over the tensor group
  // A frozen embedding and head wait in host memory, and take turns in one buffer.
  bool offloads_tables = false;

  int data() const { return ranks / (tensor * pipeline); }
  MeshShape mesh() const;
};

// Throws an InputError that names the options involved and values that would work.
void check_layout(const Layout& layout, const Architecture& architecture);

// The tensor-parallel degrees that the model allows.
std::vector<int> tensor_degrees(const Architecture& architecture);
// The expert-parallel degrees that it allows beside a tensor-parallel one; only 1 if it has no experts.
std::vector<int> expert_degrees(const Architecture& architecture, int tensor);

// The model as pipeline * interleave ranges; range i runs on stage i % pipeline. Stages get equal work, counting
// the head as the blocks that it costs as much as.
std::vector<BlockRange> split_blocks(const Architecture& architecture, const Layout& layout);

}  // namespace trireme
