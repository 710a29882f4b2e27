#include "model/weight_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/hash.h"
#include "base/random.h"
#include "base/wording.h"
#include "store/weight_files.h"

namespace trireme {
namespace {

class RandomWeights final : public WeightSource {
 public:
  RandomWeights(float deviation, uint64_t seed, DType dtype) : deviation_(deviation), seed_(seed), dtype_(dtype) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    if (parameter.role != Role::kMatrix)
      return std::fill(values.begin(), values.end(), parameter.role == Role::kNorm ? 1 : 0);
    const RandomStream random(seed_, parameter.name);
    for (size_t i = 0; i < values.size(); ++i) values[i] = deviation_ * random.normal(first + i);
  }
  DType dtype() const override { return dtype_; }
  uint64_t fingerprint() const override { return seed_; }

 private:
  float deviation_;
  uint64_t seed_;
  DType dtype_;
};

class PretrainedWeights final : public WeightSource {
 public:
  PretrainedWeights(const Architecture& architecture, const fs::path& folder) : files_(WeightFiles::open(folder)) {
    const ParameterTable table(architecture, 1);
    const std::string embedding = architecture.names.embedding + ".weight";
    // A tied table may have been saved under either of its names, or both.
    const StoredTensor* tied_copy = architecture.tied_head ? files_.find(architecture.names.head + ".weight") : nullptr;

    std::vector<std::string> missing;
    std::vector<std::string> misshapen;
    for (const Unit& unit : table.units()) {
      for (const Parameter& parameter : unit.parameters) {
        const StoredTensor* stored = files_.find(parameter.name);
        if (stored == nullptr && parameter.name == embedding) stored = tied_copy;
        if (stored == nullptr) {
          missing.push_back(parameter.name);
        } else if (stored->shape != parameter.shape()) {
          misshapen.push_back(fmt::format("{} is {} but should be {}", stored->name, stored->shape, parameter.shape()));
        }
        by_name_[parameter.name] = stored;
      }
    }
    std::vector<std::string> unexpected;
    for (const StoredTensor& stored : files_.tensors()) {
      const bool known = by_name_.contains(stored.name) || &stored == tied_copy;
      if (!known && !stored.name.ends_with(architecture.names.derived)) unexpected.push_back(shorten(stored.name, 100));
    }

    std::string problems;
    for (const auto& [kind, names] :
         {std::pair{"missing", &missing}, {"misshapen", &misshapen}, {"unexpected", &unexpected}}) {
      if (!names->empty()) problems += fmt::format("\n  {} {}: {}", names->size(), kind, list_of(*names, "and", 6));
    }
    const std::string place = (files_.tensors().empty() ? folder : files_.file_of(files_.tensors().front())).string();
    if (!problems.empty()) {
      throw InputError(place, "the weights do not fit config.json" + problems,
                       "use the config.json that was saved with these weights");
    }
    check_dtypes();
    if (tied_copy != nullptr && !same_values(*tied_copy, *by_name_[embedding])) {
      throw InputError(place, fmt::format("config.json ties {} to {}, but they differ", tied_copy->name, embedding),
                       "set tie_word_embeddings to false");
    }
    dtype_ = *by_name_[table[ParameterTable::block(0)].parameters.back().name]->dtype;
  }

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    read_stored(*by_name_.at(parameter.name), first, values);
  }

  DType dtype() const override { return dtype_; }

  uint64_t fingerprint() const override {
    uint64_t hash = 0;
    std::array<float, 256> start{};
    for (const auto& [name, stored] : by_name_) {
      const auto values = std::span(start).first(std::min(std::ssize(start), stored->elements));
      read_stored(*stored, 0, values);
      hash = hash_of(std::as_bytes(values), hash);
    }
    return hash;
  }

 private:
  static constexpr int64_t kChunk = 1 << 14;

  void read_stored(const StoredTensor& stored, int64_t first, std::span<float> values) const {
    std::array<float, kChunk> raw;  // room for any dtype
    for (int64_t done = 0; done < std::ssize(values); done += kChunk) {
      const int64_t count = std::min(kChunk, std::ssize(values) - done);
      files_.read(stored, first + done, count, raw.data());
      convert_on_host(&values[done], DType::kF32, raw.data(), *stored.dtype, count);
    }
  }

  void check_dtypes() const {
    for (const auto& [name, stored] : by_name_) {
      if (stored->dtype) continue;
      throw InputError(files_.file_of(*stored).string(), fmt::format("{} is stored as {}", name, stored->stored_dtype),
                       "use weights in fp32, fp16 or bf16, not quantised ones");
    }
  }

  bool same_values(const StoredTensor& a, const StoredTensor& b) const {
    if (a.shape != b.shape || !a.dtype) return false;
    std::vector<float> from_a;
    std::vector<float> from_b;
    for (int64_t first = 0; &a != &b && first < a.elements && from_a == from_b; first += kChunk) {
      from_a.resize(std::min(kChunk, a.elements - first));
      from_b.resize(from_a.size());
      read_stored(a, first, from_a);
      read_stored(b, first, from_b);
    }
    return from_a == from_b;
  }

  WeightFiles files_;
  std::map<std::string, const StoredTensor*> by_name_;
  DType dtype_ = DType::kF32;
};

}  // namespace

std::unique_ptr<WeightSource> random_weights(const Architecture& architecture, uint64_t seed, DType dtype) {
  return std::make_unique<RandomWeights>(architecture.initial_deviation, seed, dtype);
}

std::unique_ptr<WeightSource> pretrained_weights(const Architecture& architecture, const fs::path& folder) {
  return std::make_unique<PretrainedWeights>(architecture, folder);
}

}  // namespace trireme
