#include "model/file_tensors.h"

#include <algorithm>
#include <map>

#include "base/hash.h"

namespace trireme {
namespace {

constexpr int64_t kChunk = 1 << 14;

// The equal stretches of the stored tensor that each hold whole groups of the parameter's rows.
int64_t count_slabs(const Parameter::Stored& stored) {
  return stored.groups * stored.group_step == stored.size() ? stored.groups : 1;
}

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
  if (parameter.is_stored_in_order()) return read(tensor, stored.origin + first, values);
  const int64_t slab_size = parameter.cols == 1 ? stored.size() : stored.size() / count_slabs(stored);
  std::shared_ptr<const std::vector<float>> slab;
  int64_t slab_start = -1;
  while (!values.empty()) {
    const int64_t col = first % parameter.cols;
    const int64_t count = std::min(parameter.cols - col, std::ssize(values));
    const int64_t start = parameter.stored_row_start(first / parameter.cols) + col * stored.col_step;
    if (stored.col_step == 1 && parameter.cols > 1) {
      read(tensor, start, values.first(count));
    } else {
      if (const int64_t wanted = start - start % slab_size; wanted != slab_start)
        slab = run_of(tensor, slab_start = wanted, slab_size);
      for (int64_t i = 0; i < count; ++i) values[i] = (*slab)[start - slab_start + i * stored.col_step];
    }
    values = values.subspan(count);
    first += count;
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

std::shared_ptr<const std::vector<float>> TensorReader::run_of(const StoredTensor& tensor, int64_t first,
                                                               int64_t count) const {
  const std::scoped_lock lock(mutex_);
  const auto is_it = [&](const Run& run) {
    return run.tensor == &tensor && run.first == first && std::ssize(*run.values) == count;
  };
  if (!is_it(kept_[0])) std::swap(kept_[0], kept_[1]);
  if (!is_it(kept_[0])) {
    kept_[0] = {};
    auto values = std::make_shared<std::vector<float>>(count);
    read(tensor, first, *values);
    kept_[0] = {&tensor, first, std::move(values)};
  }
  return kept_[0].values;
}

std::vector<FileTensor> file_tensors(const ParameterTable& table) {
  std::vector<FileTensor> tensors;
  std::map<std::string_view, size_t> places;
  for (const Parameter* parameter : table.parameters()) {
    const auto [place, is_new] = places.try_emplace(parameter->stored.name, tensors.size());
    (is_new ? tensors.emplace_back() : tensors[place->second]).push_back(parameter);
  }
  for (FileTensor& parts : tensors)
    std::ranges::sort(parts, {}, [](const Parameter* part) { return part->stored.origin; });
  return tensors;
}

void stream_rows(const Parameter& parameter, int64_t first_row, int64_t rows, const ReadRows& read,
                 const ValueSink& sink) {
  const int64_t most_rows = std::max<int64_t>(1, (1 << 18) / parameter.cols);
  std::vector<float> values;
  for (int64_t done = 0; done < rows; done += most_rows) {
    values.resize(std::min(most_rows, rows - done) * parameter.cols);
    read(parameter, (first_row + done) * parameter.cols, values);
    sink(values);
  }
}

void stream_tensor(const FileTensor& tensor, const ReadRows& read, const ValueSink& sink) {
  if (tensor[0]->is_stored_in_order()) {
    for (const Parameter* part : tensor) stream_rows(*part, 0, part->rows, read, sink);
    return;
  }
  const int64_t slabs = count_slabs(tensor[0]->stored);
  const int64_t slab_size = tensor[0]->stored.size() / slabs;
  const int64_t at_once = std::max<int64_t>(1, (1 << 20) / slab_size);
  std::vector<float> stored;
  for (int64_t slab = 0; slab < slabs; slab += at_once) {
    const int64_t count = std::min(at_once, slabs - slab);
    stored.resize(count * slab_size);
    for (const Parameter* part : tensor) {
      int64_t row = slab * (part->rows / slabs);
      stream_rows(*part, row, count * (part->rows / slabs), read, [&](std::span<const float> values) {
        for (; !values.empty(); values = values.subspan(part->cols)) {
          const int64_t start = part->stored_row_start(row++) - slab * slab_size;
          for (int64_t col = 0; col < part->cols; ++col) stored[start + col * part->stored.col_step] = values[col];
        }
      });
    }
    sink(stored);
  }
}

}  // namespace trireme
