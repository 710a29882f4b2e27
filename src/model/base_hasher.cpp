#include "model/base_hasher.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {
namespace {

// Stored hashes depend on this function, so it must never change. An element's term mixes its index with its bits in
// one wide multiplication, which keeps the hash about as fast as reading the file.
uint64_t sum_of_terms(int64_t first, std::span<const float> values) {
  constexpr uint64_t kIndexStep = 0x9e3779b97f4a7c15ULL;
  constexpr uint64_t kMultiplier = 0xbf58476d1ce4e5b9ULL;
  uint64_t sum = 0;
  uint64_t index_key = static_cast<uint64_t>(first) * kIndexStep;
  for (const float value : values) {
    index_key += kIndexStep;
    const __uint128_t product = static_cast<__uint128_t>(index_key ^ std::bit_cast<uint32_t>(value)) * kMultiplier;
    sum += static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  return sum;
}

}  // namespace

nlohmann::json hashes_as_json(const TensorHashes& hashes) {
  nlohmann::json json = nlohmann::json::object();
  for (const auto& [name, hash] : hashes) json[name] = fmt::format("{:016x}", hash);
  return json;
}

TensorHashes read_hashes(const Json& json) {
  TensorHashes hashes;
  for (const std::string& name : json ? json.keys() : std::vector<std::string>()) {
    const std::string hex = json[name].string();
    const char* const end = hex.data() + hex.size();
    if (hex.size() != 16 || std::from_chars(hex.data(), end, hashes[name], 16).ptr != end)
      json[name].fail(json[name].shown() + " is not 16 hex digits");
  }
  return hashes;
}

void BaseHasher::expect(const std::string& owner, const TensorHashes& hashes) {
  const std::scoped_lock lock(mutex_);
  if (verifies_) expected_[owner] = hashes;
}

void BaseHasher::begin(std::function<bool(const Parameter&)> counts) {
  const std::scoped_lock lock(mutex_);
  counts_ = std::move(counts);
  sums_.clear();
}

bool BaseHasher::is_wanted(const Parameter& parameter) const {
  const std::scoped_lock lock(mutex_);
  const auto expects_it = [&](const auto& entry) { return entry.second.contains(parameter.name); };
  return counts_ && counts_(parameter) && (!parameter.trains || std::ranges::any_of(expected_, expects_it));
}

void BaseHasher::add(const Parameter& parameter, int64_t first, std::span<const float> values) {
  if (values.empty() || parameter.is_new || !is_wanted(parameter)) return;
  const uint64_t sum = sum_of_terms(first, values);
  const std::scoped_lock lock(mutex_);
  sums_[parameter.name] += sum;
}

TensorHashes BaseHasher::end() {
  const std::scoped_lock lock(mutex_);
  counts_ = nullptr;
  return std::exchange(sums_, {});
}

void BaseHasher::verify(const TensorHashes& found) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [owner, hashes] : expected_) {
    std::vector<std::string> changed;
    for (const auto& [name, hash] : hashes) {
      if (found.contains(name) && found.at(name) != hash) changed.push_back(name);
    }
    if (changed.empty()) continue;
    throw InputError(place_,
                     fmt::format("these are not the weights that {} was trained on: they differ in {}", owner,
                                 list_of(changed, "and", 3)),
                     "restore those weights, or accept these with model.verify_base=false (for `trireme generate`, "
                     "--no-verify-base)");
  }
}

}  // namespace trireme
