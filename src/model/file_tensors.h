#pragma once

// Between parameters and the tensors of Hugging Face files, which may hold three of them, or hold them transposed.

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "model/parameters.h"
#include "store/safetensors.h"

namespace trireme {

// Reads fp32 values out of the stored tensors of some files. Thread-safe.
class TensorReader {
 public:
  using ReadRaw = std::function<void(const StoredTensor& tensor, int64_t first, int64_t count, void* to)>;

  explicit TensorReader(ReadRaw read_raw) : read_raw_(std::move(read_raw)) {}

  // In the order in which they are stored.
  void read(const StoredTensor& tensor, int64_t first, std::span<float> values) const;
  // The last one asked for is kept.
  std::shared_ptr<const std::vector<float>> whole(const StoredTensor& tensor) const;
  // As WeightSource::read. A transposed tensor is read whole.
  void read(const StoredTensor& tensor, const Parameter& parameter, int64_t first, std::span<float> values) const;
  bool same_values(const StoredTensor& a, const StoredTensor& b) const;
  // Adds the tensor's first values to a fingerprint.
  uint64_t hash_start(const StoredTensor& tensor, uint64_t hash) const;

 private:
  ReadRaw read_raw_;
  mutable std::mutex mutex_;
  mutable const StoredTensor* kept_tensor_ = nullptr;
  mutable std::shared_ptr<const std::vector<float>> kept_;
};

// The parameters that are one tensor in files, in the order of their rows.
using FileTensor = std::vector<const Parameter*>;
std::vector<FileTensor> file_tensors(const ParameterTable& table);

// Gives a parameter's elements from `first` on. Only whole rows are asked for.
using ReadRows = std::function<void(const Parameter& parameter, int64_t first, std::span<float> values)>;

// Passes the tensor's values to `sink` as files have them, a few rows at a time; a transposed one all at once.
void stream_tensor(const FileTensor& tensor, const ReadRows& read,
                   const std::function<void(std::span<const float>)>& sink);

}  // namespace trireme
