#include "train/verified_load.h"

#include <nlohmann/json.hpp>

namespace trireme {

TensorHashes load_verified(Engine& engine, const WeightSource& weights, BaseHasher* hasher, const Ranks& ranks) {
  if (hasher == nullptr) {
    engine.load(weights);
    return {};
  }
  // Of the ranks that read the same element, the first answers for it.
  const Placement& placement = engine.step().placement();
  hasher->begin([&placement](const Parameter& parameter) {
    const MeshPoint& here = placement.mesh_of(parameter.unit).here();
    return here.replica == 0 && here.stage == placement.stage_of(parameter.unit) &&
           parameter.is_first_copy(here.tensor);
  });
  engine.load(weights);

  TensorHashes hashes;
  for (const std::string& terms : ranks.world().exchange(hashes_as_json(hasher->end()).dump())) {
    for (const auto& [name, term] : read_hashes(Json::parse(terms, "a rank's hashes", "report this")))
      hashes[name] += term;
  }
  ranks.together([&] { hasher->verify(hashes); });
  for (const Parameter* parameter : placement.table().parameters()) {
    if (parameter->trains) hashes.erase(parameter->name);
  }
  return hashes;
}

}  // namespace trireme
