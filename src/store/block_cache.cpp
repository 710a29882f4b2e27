#include "store/block_cache.h"

#include <algorithm>

#include "base/tensor.h"

namespace trireme {

BlockCache::Block BlockCache::get(const StoredFile& file, int64_t index, const Check& check) {
  const std::scoped_lock lock(mutex_);
  if (find(file, index) == entries_.end()) read_from(file, index);
  entries_.splice(entries_.begin(), entries_, find(file, index));
  Entry& entry = entries_.front();
  if (!entry.was_used) check(*entry.bytes);
  entry.was_used = true;
  return entry.bytes;
}

void BlockCache::clear() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

std::list<BlockCache::Entry>::iterator BlockCache::find(const StoredFile& file, int64_t index) {
  return std::ranges::find_if(entries_,
                              [&](const Entry& entry) { return entry.index == index && entry.file == file.name; });
}

void BlockCache::read_from(const StoredFile& file, int64_t index) {
  const int64_t most = std::min(blocks_per_read_, divide_up(file.bytes, limits_.block_bytes) - index);
  int64_t count = 1;
  while (count < most && find(file, index + count) == entries_.end()) ++count;

  bool wastes = false;
  for (; std::ssize(entries_) + count > limits_.blocks_kept; entries_.pop_back()) {
    wastes = wastes || !entries_.back().was_used;
    ++dropped_since_waste_;
  }
  if (wastes || dropped_since_waste_ >= limits_.blocks_kept) {
    blocks_per_read_ =
        std::clamp<int64_t>(wastes ? blocks_per_read_ / 2 : blocks_per_read_ * 2, 1, limits_.blocks_per_read);
    dropped_since_waste_ = 0;
  }

  const int64_t offset = index * limits_.block_bytes;
  std::vector<std::byte> bytes(std::min(count * limits_.block_bytes, file.bytes - offset));
  storage_.read(file.name, offset, bytes);
  for (int64_t i = count - 1; i > 0; --i) {
    const auto start = bytes.begin() + i * limits_.block_bytes;
    entries_.push_front({file.name, index + i, std::make_shared<const std::vector<std::byte>>(start, bytes.end())});
    bytes.erase(start, bytes.end());
  }
  bytes.shrink_to_fit();
  entries_.push_front({file.name, index, std::make_shared<const std::vector<std::byte>>(std::move(bytes))});
}

}  // namespace trireme
