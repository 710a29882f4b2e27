#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/safetensors.h"

namespace trireme {

// The weights in a model's folder: model.safetensors or, failing that, model.safetensors.index.json and its shards.
class WeightFiles {
 public:
  // Reads headers only. A missing or broken file, or an index that disagrees with its shards, is an InputError.
  static WeightFiles open(const fs::path& folder);

  const std::vector<StoredTensor>& tensors() const { return tensors_; }  // in the order of their bytes
  const StoredTensor* find(std::string_view name) const;                 // null if there is none
  const fs::path& file_of(const StoredTensor& tensor) const;

  // Copies elements as they are stored. Thread-safe. Nothing is mapped, so resident memory stays flat.
  void read(const StoredTensor& tensor, int64_t first_element, int64_t count, void* to) const;

 private:
  struct Position {
    size_t file;
    size_t tensor;
  };

  WeightFiles() = default;
  void add_file(const fs::path& path);
  void add_shards(const fs::path& index_path);
  const SafetensorsFile& holder_of(const StoredTensor& tensor) const;

  std::vector<SafetensorsFile> files_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, Position, std::less<>> positions_;
};

// Streams tensors into one model.safetensors or, past `shard_bytes`, into shards and an index, named as Transformers
// names them. A tensor is never split, so one that is larger than `shard_bytes` gets a shard to itself.
// Shards appear one by one: to replace a model atomically, write a new folder and rename it.
class WeightFilesWriter {
 public:
  WeightFilesWriter(const fs::path& folder, std::vector<TensorSpec> tensors, int64_t shard_bytes = 5'000'000'000);

  // The tensors' bytes, in order, in pieces of any size.
  void append(std::span<const std::byte> bytes);
  // Every byte must have been appended. Removes the weight files of an earlier model, which could hide these.
  void finish();

 private:
  std::string shard_name(size_t shard) const;
  void start_next_shard();
  void write_index() const;
  void remove_earlier_weights() const;

  fs::path folder_;
  std::vector<std::vector<TensorSpec>> shards_;
  size_t current_ = 0;
  std::optional<SafetensorsWriter> writer_;
};

}  // namespace trireme
