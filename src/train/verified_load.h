#pragma once

#include "model/base_hasher.h"
#include "train/engine.h"

namespace trireme {

// Engine::load, on all ranks. What `weights` reads of a base model is held to the hashes that `hasher` expects, and a
// mismatch is a SharedError. Returns the hashes of the frozen tensors. `hasher` is null if the job has no source.
TensorHashes load_verified(Engine& engine, const WeightSource& weights, BaseHasher* hasher, const Ranks& ranks);

}  // namespace trireme
