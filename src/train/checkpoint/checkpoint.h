#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "store/block_cache.h"
#include "store/storage.h"
#include "train/checkpoint/manifest.h"

namespace trireme {

// One checkpoint, open for reading. Every byte that it gives has been held against its checksum.
class Checkpoint {
 public:
  // The folder of the small files that an export puts beside the weights.
  static constexpr const char* kSourceFolder = "source";

  // Reads the manifest and no more. Throws Damage.
  Checkpoint(std::string location, int64_t manifest_bytes);

  // The checkpoint at `location`, or the newest whole one if that is a folder of them or a run's folder, with
  // `check_files` done. `place` is for the InputError if there is none.
  static std::unique_ptr<Checkpoint> find(const std::string& location, const std::string& place);

  const std::string& location() const { return location_; }
  const Manifest& manifest() const { return manifest_; }

  // Throws Damage for a file that is absent or of another size, or one that holds no tensors and has changed.
  void check_files() const;

  // The tensor's elements from `first` on, whichever ranks wrote them. Thread-safe. Throws Damage.
  void read(const Manifest::LogicalTensor& tensor, int64_t first, std::span<float> values) const;
  std::string read_part(size_t part) const;

 private:
  BlockCache::Block block(size_t part, int64_t index) const;
  void read_bytes(size_t part, int64_t offset, std::span<std::byte> to) const;

  std::string location_;
  std::unique_ptr<Storage> storage_;
  Manifest manifest_;
  mutable BlockCache cache_;
};

}  // namespace trireme
