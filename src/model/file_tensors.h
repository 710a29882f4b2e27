#pragma once

// Between parameters and the tensors of Hugging Face files, which may hold several of them, and in another order.

#include <array>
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
  std::shared_ptr<const std::vector<float>> whole(const StoredTensor& tensor) const {
    return run_of(tensor, 0, tensor.elements);
  }
  // As WeightSource::read. A transposed matrix is read whole.
  void read(const StoredTensor& tensor, const Parameter& parameter, int64_t first, std::span<float> values) const;
  bool same_values(const StoredTensor& a, const StoredTensor& b) const;
  // Adds the tensor's first values to a fingerprint.
  uint64_t hash_start(const StoredTensor& tensor, uint64_t hash) const;

 private:
  struct Run {
    const StoredTensor* tensor = nullptr;
    int64_t first = 0;
    std::shared_ptr<const std::vector<float>> values;
  };

  std::shared_ptr<const std::vector<float>> run_of(const StoredTensor& tensor, int64_t first, int64_t count) const;

  ReadRaw read_raw_;
  mutable std::mutex mutex_;
  mutable std::array<Run, 2> kept_;  // the last that were asked for, the latest first
};

// The parameters that are one tensor in files, in the order of their origins.
using FileTensor = std::vector<const Parameter*>;
std::vector<FileTensor> file_tensors(const ParameterTable& table);

// Gives a parameter's elements from `first` on. Only whole rows are asked for.
using ReadRows = std::function<void(const Parameter& parameter, int64_t first, std::span<float> values)>;

// Passes the tensor's values to `sink` as files have them, a few rows at a time; a transposed matrix all at once.
using ValueSink = std::function<void(std::span<const float>)>;
void stream_tensor(const FileTensor& tensor, const ReadRows& read, const ValueSink& sink);
// The same for some rows of a parameter, in their own order.
void stream_rows(const Parameter& parameter, int64_t first_row, int64_t rows, const ReadRows& read,
                 const ValueSink& sink);

}  // namespace trireme
