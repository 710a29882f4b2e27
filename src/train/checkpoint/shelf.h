#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/storage.h"

namespace trireme {

// A folder of checkpoints, on a disk or in S3. It touches only what is named as one.
class Shelf {
 public:
  struct Entry {
    int64_t update = 0;
    std::optional<int64_t> manifest_bytes;  // none if its save never ended
  };

  explicit Shelf(const std::string& location) : storage_(open_storage(location)) {}

  static std::string name_of(int64_t update);  // "update-00000120"
  std::string location(int64_t update) const { return storage_->location(name_of(update)); }
  Storage& storage() const { return *storage_; }

  // By update, the oldest first, whatever the files' times say.
  std::vector<Entry> list() const;
  // The manifest goes first, so that what a kill leaves behind is no checkpoint.
  void remove(int64_t update);

 private:
  std::unique_ptr<Storage> storage_;
};

// Of the `whole` checkpoints, oldest first, the `count` newest (0 for all) and besides them the best.
std::vector<int64_t> checkpoints_to_keep(std::vector<int64_t> whole, int64_t count, std::optional<int64_t> best);

}  // namespace trireme
