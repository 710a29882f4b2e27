#include "model/file_tensors.h"

#include <algorithm>
#include <array>

#include "base/hash.h"

namespace trireme {
namespace {

constexpr int64_t kChunk = 1 << 14;

}  // namespace

void TensorReader::read(const StoredTensor& tensor, int64_t first, std::span<float> values) const {
  std::array<float, kChunk> raw;  // room for any dtype
  for (int64_t done = 0; done < std::ssize(values); done += kChunk) {
    const int64_t count = std::min(kChunk, std::ssize(values) - done);
    read_raw_(tensor, first + done, count, raw.data());
    convert_on_host(&values[done], DType::kF32, raw.data(), *tensor.dtype, count);
  }
}

void TensorReader::read(const StoredTensor& tensor, const Parameter& parameter, int64_t first,
                        std::span<float> values) const {
  const Parameter::Stored& stored = parameter.stored;
  if (!stored.transposed) return read(tensor, stored.first_row * parameter.cols + first, values);
  const auto all = whole(tensor);
  int64_t row = stored.first_row + first / parameter.cols;
  int64_t col = first % parameter.cols;
  for (float& value : values) {
    value = (*all)[col * stored.rows + row];
    if (++col < parameter.cols) continue;
    col = 0;
    ++row;
  }
}

bool TensorReader::same_values(const StoredTensor& a, const StoredTensor& b) const {
  if (a.shape != b.shape || !a.dtype || !b.dtype) return false;
  std::vector<float> from_a;
  std::vector<float> from_b;
  for (int64_t first = 0; first < a.elements && from_a == from_b; first += kChunk) {
    from_a.resize(std::min(kChunk, a.elements - first));
    from_b.resize(from_a.size());
    read(a, first, from_a);
    read(b, first, from_b);
  }
  return from_a == from_b;
}

uint64_t TensorReader::hash_start(const StoredTensor& tensor, uint64_t hash) const {
  std::array<float, 256> start{};
  const auto values = std::span(start).first(std::min(std::ssize(start), tensor.elements));
  read(tensor, 0, values);
  return hash_of(std::as_bytes(values), hash);
}

std::shared_ptr<const std::vector<float>> TensorReader::whole(const StoredTensor& tensor) const {
  const std::scoped_lock lock(mutex_);
  if (kept_tensor_ == &tensor) return kept_;
  kept_tensor_ = nullptr;
  kept_.reset();
  auto values = std::make_shared<std::vector<float>>(tensor.elements);
  read(tensor, 0, *values);
  kept_tensor_ = &tensor;
  return kept_ = std::move(values);
}

std::vector<FileTensor> file_tensors(const ParameterTable& table) {
  std::vector<FileTensor> tensors;
  for (const Parameter* parameter : table.parameters()) {
    if (parameter->stored.first_row == 0) tensors.emplace_back();
    tensors.back().push_back(parameter);
  }
  return tensors;
}

void stream_tensor(const FileTensor& tensor, const ReadRows& read,
                   const std::function<void(std::span<const float>)>& sink) {
  const Parameter::Stored& stored = tensor[0]->stored;
  const int64_t cols = tensor[0]->cols;
  const int64_t most_rows = std::max<int64_t>(1, (1 << 18) / cols);
  std::vector<float> transposed(stored.transposed ? stored.rows * cols : 0);
  std::vector<float> values;
  for (const Parameter* part : tensor) {
    for (int64_t row = 0; row < part->rows; row += most_rows) {
      const int64_t rows = std::min(most_rows, part->rows - row);
      values.resize(rows * cols);
      read(*part, row * cols, values);
      if (!stored.transposed) sink(values);
      for (int64_t col = 0; stored.transposed && col < cols; ++col) {
        for (int64_t i = 0; i < rows; ++i)
          transposed[col * stored.rows + part->stored.first_row + row + i] = values[i * cols + col];
      }
    }
  }
  if (stored.transposed) sink(transposed);
}

}  // namespace trireme
