#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/threads.h"
#include "model/base_hasher.h"
#include "model/file_tensors.h"
#include "model/tensor_match.h"
#include "model/token_rows.h"
#include "model/weight_source.h"

namespace trireme {
namespace {

class PretrainedWeights final : public WeightSource {
 public:
  PretrainedWeights(const Architecture& architecture, const fs::path& folder, uint64_t seed, BaseHasher* hasher)
      : hasher_(hasher),
        files_(folder),
        match_(architecture, files_, folder),
        reader_([this](const StoredTensor& tensor, int64_t first, int64_t count, void* to) {
          files_.read(tensor, first, count, to);
        }),
        fresh_(random_weights(architecture, seed, DType::kF32)) {
    const StoredTensor& embedding = *match_.by_name.at(architecture.names.embedding + ".weight");
    if (match_.tied_copy != nullptr && !reader_.same_values(*match_.tied_copy, embedding)) {
      throw InputError(
          match_.place,
          fmt::format("config.json ties {} to {}, but they differ", match_.tied_copy->name, embedding.name),
          "set tie_word_embeddings to false");
    }
    // Tables and norms are sometimes kept wider than the blocks' matrices.
    dtype_ = *embedding.dtype;
    const ParameterTable table(architecture, 1);
    for (const Parameter* parameter : table.parameters()) {
      if (parameter->format && parameter->format != kNf4 && !is_quantized(*parameter)) refuse_format(*parameter);
      if (parameter->site != Site::kBranchEnd || parameter->kind != Kind::kWeight || parameter->experts > 0) continue;
      if (const StoredTensor& stored = *match_.by_name.at(parameter->stored.name); files_.quantized(stored) == nullptr)
        dtype_ = *stored.dtype;
    }
  }

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    if (parameter.kind == Kind::kTokenRows)
      return read_rows_of_table(parameter, first, values, std::bind_front(&PretrainedWeights::read, this));
    if (quantized_row(parameter, 0).tensor != nullptr) return read_quantized(parameter, first, values);
    const auto found = match_.by_name.find(parameter.stored.name);
    if (found == match_.by_name.end()) {
      if (read_experts(parameter, first, values)) return;
      if (parameter.site == Site::kChannels) return std::fill(values.begin(), values.end(), 0);
      return fresh_->read(parameter, first, values);
    }
    const StoredTensor& stored = *found->second;
    const int64_t old = std::clamp<int64_t>(stored.elements - first, 0, std::ssize(values));
    reader_.read(stored, parameter, first, values.first(old));
    if (hasher_ != nullptr) hasher_->add(parameter, first, values.first(old));
    if (old == std::ssize(values)) return;
    const std::vector<float>& mean = mean_row(stored, parameter.cols);
    for (int64_t i = old; i < std::ssize(values); ++i) values[i] = mean[(first + i) % parameter.cols];
  }

  bool is_quantized(const Parameter& parameter) const override {
    const QuantizedTensor* tensor = quantized_row(parameter, 0).tensor;
    return tensor != nullptr && tensor->can_give(parameter.format);
  }

  void read_records(const Parameter& parameter, const Block& block, std::span<uint32_t> records) const override {
    const int64_t words = parameter.format.words(block.cols);
    parallel_for(block.rows, 1, [&](int64_t first, int64_t last) {
      std::vector<float> values(block.cols);
      for (int64_t row = block.first_row + first; row < block.first_row + last; ++row) {
        const std::span<uint32_t> record = records.subspan((row - block.first_row) * words, words);
        const QuantizedRow at = quantized_row(parameter, row);
        if (at.tensor == nullptr || !at.tensor->can_give(parameter.format)) refuse_format(parameter);
        at.tensor->read_record(parameter.format, at.start + block.first_col, block.cols, record);
        if (hasher_ == nullptr) continue;
        decode_record(parameter.format, record, values);
        hasher_->add(parameter, row * parameter.cols + block.first_col, values);
      }
    });
  }

  DType dtype() const override { return dtype_; }

  uint64_t fingerprint() const override {
    uint64_t hash = 0;
    for (const auto& [name, stored] : match_.by_name) hash = reader_.hash_start(*stored, hash);
    for (const auto& [name, pieces] : match_.by_expert) hash = reader_.hash_start(*pieces.front(), hash);
    return hash;
  }

  std::vector<ExtraTensor> extra_tensors() const override {
    std::vector<ExtraTensor> tensors;
    for (const auto& [name, stored] : match_.extra) tensors.push_back({name, stored->shape, *reader_.whole(*stored)});
    return tensors;
  }

  const WrapperFiles* wrapper() const override { return match_.wrapper.names.empty() ? nullptr : &match_.wrapper; }

 private:
  static constexpr int64_t kChunk = 1 << 16;

  struct QuantizedRow {
    const QuantizedTensor* tensor = nullptr;  // null unless the files have the row quantised
    int64_t start = 0;
  };

  [[noreturn]] void refuse_format(const Parameter& parameter) const {
    throw InputError(match_.place,
                     fmt::format("{} is not stored in the form of {} that quantization_config describes",
                                 parameter.stored.name, name_of(parameter.format)),
                     "use the config.json that was saved with these weights");
  }

  QuantizedRow quantized_row(const Parameter& parameter, int64_t row) const {
    if (const auto found = match_.by_name.find(parameter.stored.name); found != match_.by_name.end()) {
      const QuantizedTensor* tensor = files_.quantized(*found->second);
      return {tensor, tensor != nullptr ? parameter.stored_output(row) * parameter.cols : 0};
    }
    const auto pieces = match_.by_expert.find(parameter.stored.name);
    if (pieces == match_.by_expert.end()) return {};
    const int64_t rows = parameter.rows / std::ssize(pieces->second);
    return {files_.quantized(*pieces->second[row / rows]), row % rows * parameter.cols};
  }

  void read_quantized(const Parameter& parameter, int64_t first, std::span<float> values) const {
    for (int64_t done = 0, count = 0; done < std::ssize(values); done += count) {
      const int64_t col = (first + done) % parameter.cols;
      count = std::min(parameter.cols - col, std::ssize(values) - done);
      const QuantizedRow at = quantized_row(parameter, (first + done) / parameter.cols);
      if (at.tensor == nullptr) refuse_format(parameter);
      at.tensor->read(at.start + col, values.subspan(done, count));
    }
    if (hasher_ != nullptr) hasher_->add(parameter, first, values);
  }

  // False unless the files have a tensor for each expert.
  bool read_experts(const Parameter& parameter, int64_t first, std::span<float> values) const {
    const auto pieces = match_.by_expert.find(parameter.stored.name);
    if (pieces == match_.by_expert.end()) return false;
    const int64_t each = pieces->second.front()->elements;
    for (int64_t done = 0, count = 0; done < std::ssize(values); done += count) {
      count = std::min(each - (first + done) % each, std::ssize(values) - done);
      reader_.read(*pieces->second[(first + done) / each], (first + done) % each, values.subspan(done, count));
    }
    if (hasher_ != nullptr) hasher_->add(parameter, first, values);
    return true;
  }

  const std::vector<float>& mean_row(const StoredTensor& stored, int64_t cols) const {
    const std::scoped_lock lock(mutex_);
    std::vector<float>& mean = mean_rows_[&stored];
    if (!mean.empty()) return mean;
    std::vector<double> sums(cols);
    std::vector<float> values;
    const int64_t most = round_up(kChunk, cols);
    for (int64_t first = 0; first < stored.elements; first += most) {
      values.resize(std::min(most, stored.elements - first));
      reader_.read(stored, first, values);
      for (int64_t start = 0; start < std::ssize(values); start += cols) {
        for (int64_t col = 0; col < cols; ++col) sums[col] += values[start + col];
      }
    }
    for (const double sum : sums) mean.push_back(static_cast<float>(sum / static_cast<double>(stored.shape[0])));
    return mean;
  }

  BaseHasher* hasher_;
  DecodedFiles files_;
  TensorMatch match_;
  TensorReader reader_;
  std::unique_ptr<WeightSource> fresh_;
  DType dtype_ = DType::kF32;
  mutable std::mutex mutex_;
  mutable std::map<const StoredTensor*, std::vector<float>> mean_rows_;
};

}  // namespace

std::unique_ptr<WeightSource> pretrained_weights(const Architecture& architecture, const fs::path& folder,
                                                 uint64_t seed, BaseHasher* hasher) {
  auto stored = std::make_unique<PretrainedWeights>(architecture, folder, seed, hasher);
  if (architecture.quantization.format != kNf4) return stored;
  return nf4_weights(architecture, std::move(stored));
}

}  // namespace trireme
