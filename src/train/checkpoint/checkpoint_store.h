#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "store/storage.h"

namespace trireme {

// A run's checkpoints: in a folder on a disk or in S3, and in a fallback folder for those that the first has refused.
// It removes only what a save wrote.
class CheckpointStore {
 public:
  static constexpr const char* kFallbackName = "fallback-checkpoints";  // in a run's folder

  struct Entry {
    int64_t update = 0;
    std::optional<int64_t> manifest_bytes;  // none if its save never ended
    bool is_in_fallback = false;
  };

  explicit CheckpointStore(const std::string& location, const std::string& fallback = "");

  static std::string name_of(int64_t update);  // "update-00000120"
  static std::string name_of_rank(int rank);   // "rank-00003.safetensors"
  bool has_fallback() const { return fallback_ != nullptr; }
  Storage& storage(bool of_fallback) const { return of_fallback ? *fallback_ : *storage_; }

  // By update, the oldest first, whatever the files' times say. Of an update in both folders, the first whole one.
  std::vector<Entry> list() const;
  std::string location(const Entry& entry) const {
    return storage(entry.is_in_fallback).location(name_of(entry.update));
  }

  // Says in which folder the calls below find an update. Until then it is the first.
  void place(int64_t update, bool in_fallback);
  bool is_in_fallback(int64_t update) const { return in_fallback_.contains(update); }
  Storage& storage_of(int64_t update) const { return storage(is_in_fallback(update)); }
  std::string location(int64_t update) const { return storage_of(update).location(name_of(update)); }

  // Removes the files that its manifest lists. If it has none, those that a save writes, with these `source_files`.
  // The manifest goes first, so that what a kill leaves behind is no checkpoint.
  void remove(int64_t update, std::span<const std::string> source_files);
  // The same for all checkpoints in both folders.
  void clear(std::span<const std::string> source_files);

 private:
  std::unique_ptr<Storage> storage_;
  std::unique_ptr<Storage> fallback_;
  std::set<int64_t> in_fallback_;
};

// Of the `whole` checkpoints, oldest first, the `count` newest (0 for all) and besides them the best.
std::vector<int64_t> checkpoints_to_keep(std::vector<int64_t> whole, int64_t count, std::optional<int64_t> best);

}  // namespace trireme
