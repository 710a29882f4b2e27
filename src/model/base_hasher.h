#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "base/json.h"
#include "model/parameters.h"

namespace trireme {

// By Parameter::name.
using TensorHashes = std::map<std::string, uint64_t>;

nlohmann::json hashes_as_json(const TensorHashes& hashes);
// Empty if `json` is missing.
TensorHashes read_hashes(const Json& json);

// Hashes a base model's values as they are read from its files. Adapters and checkpoints leave frozen weights out, and
// record these hashes instead. A tensor's hash is a sum over its elements, so ranks and threads may read it in any
// pieces and add up their terms. It is no defence against an adversary. Thread-safe.
class BaseHasher {
 public:
  // `place` names the base in errors. Unless it `verifies`, any base is accepted.
  BaseHasher(std::string place, bool verifies) : place_(std::move(place)), verifies_(verifies) {}

  // `owner` is what was trained on a base with these hashes, for errors: "the adapter runs/a/model".
  void expect(const std::string& owner, const TensorHashes& hashes);

  // A pass in which each element is read at most once. It hashes the parameters that are frozen or expected, and of
  // those only the ones that `counts` takes: one rank must answer for what several ranks read.
  void begin(std::function<bool(const Parameter&)> counts = [](const Parameter&) { return true; });
  void add(const Parameter& parameter, int64_t first, std::span<const float> values);
  TensorHashes end();

  // Throws an InputError that names the tensors whose hashes are not as expected.
  void verify(const TensorHashes& found) const;

 private:
  bool is_wanted(const Parameter& parameter) const;

  std::string place_;
  bool verifies_;
  mutable std::mutex mutex_;
  std::map<std::string, TensorHashes> expected_;  // by owner
  std::function<bool(const Parameter&)> counts_;  // empty outside a pass
  TensorHashes sums_;
};

}  // namespace trireme
