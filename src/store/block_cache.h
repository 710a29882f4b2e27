#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "store/storage.h"

namespace trireme {

// Reads stored files in blocks of one size, and keeps those that were last used. It can read ahead, for storage where
// each request is slow; it does so less while blocks are dropped unused, as they are when a reader skips about.
// Threads may share one.
class BlockCache {
 public:
  using Block = std::shared_ptr<const std::vector<std::byte>>;
  using Check = std::function<void(std::span<const std::byte>)>;

  struct Limits {
    int64_t block_bytes;
    int64_t blocks_kept;
    int64_t blocks_per_read = 1;  // at most, and no more than are kept
  };

  BlockCache(const Storage& storage, Limits limits)
      : storage_(storage), limits_(limits), blocks_per_read_(limits.blocks_per_read) {}

  // `check` sees a block's bytes before they are first given out, and may throw.
  Block get(const StoredFile& file, int64_t index, const Check& check);
  void clear();

 private:
  struct Entry {
    std::string file;
    int64_t index;
    Block bytes;
    bool was_used = false;
  };

  std::list<Entry>::iterator find(const StoredFile& file, int64_t index);
  void read_from(const StoredFile& file, int64_t index);

  const Storage& storage_;
  Limits limits_;
  std::mutex mutex_;
  int64_t blocks_per_read_;
  int64_t dropped_since_waste_ = 0;
  std::list<Entry> entries_;  // the last used first
};

}  // namespace trireme
