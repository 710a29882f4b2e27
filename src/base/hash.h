#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace trireme {

// XXH3: the same on every machine, and no defence against an adversary. Pass one hash as the next one's seed.
uint64_t hash_of(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace trireme
