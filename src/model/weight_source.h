#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/files.h"
#include "model/extra_tensors.h"
#include "model/parameters.h"

namespace trireme {

class BaseHasher;
struct WrapperFiles;

// Where a run's first weights come from. They are asked for by logical index, so each rank takes only its slice
// and no layout changes them.
class WeightSource {
 public:
  struct Block {
    int64_t first_row = 0;
    int64_t rows = 0;
    int64_t first_col = 0;
    int64_t cols = 0;
  };

  WeightSource() = default;
  WeightSource(const WeightSource&) = delete;
  WeightSource& operator=(const WeightSource&) = delete;
  virtual ~WeightSource() = default;

  // The parameter's elements from `first` on, row after row. Thread-safe.
  virtual void read(const Parameter& parameter, int64_t first, std::span<float> values) const = 0;
  // Whether its values are those of the parameter's format, so that `read_records` can give them.
  virtual bool is_quantized(const Parameter& /*parameter*/) const { return false; }
  // A record in that format for each row of the block. It uses all threads itself.
  virtual void read_records(const Parameter& /*parameter*/, const Block& /*block*/,
                            std::span<uint32_t> /*records*/) const {
    expect(false, "records are asked only of a source that has them");
  }
  // How most of them are stored.
  virtual DType dtype() const = 0;
  // Differs between sources that are not the same, as far as a few bytes of each tensor can tell. It is known
  // before anything loads; BaseHasher sees every value.
  virtual uint64_t fingerprint() const = 0;
  // Sorted by name.
  virtual std::vector<ExtraTensor> extra_tensors() const { return {}; }
  // Null unless the weights go back to the files of a multimodal wrapper.
  virtual const WrapperFiles* wrapper() const { return nullptr; }
};

using SharedWeights = std::shared_ptr<const WeightSource>;

// `base`, with each parameter whose format is kNf4 quantised as it is read, unless it is so already. Blocks follow the
// stored tensors' logical indices, and no matrix is ever in memory whole.
std::unique_ptr<WeightSource> nf4_weights(const Architecture& architecture, SharedWeights base);

// As the architecture's Initialiser says. Adapters start as in PEFT: A uniform, and B zero.
std::unique_ptr<WeightSource> random_weights(const Architecture& architecture, uint64_t seed, DType dtype);

// The safetensors in `folder`. Their headers are checked against the architecture now: a missing, unexpected or
// misshapen tensor is an InputError that lists the names.
//
// What a job adds starts so as to change the model little: a new token's row is the mean of the others, and a new
// channel's table is zero. Adapters, and a masked-LM head that the files lack, are drawn from `seed`.
// `hasher` is shown the values that come from the files.
std::unique_ptr<WeightSource> pretrained_weights(const Architecture& architecture, const fs::path& folder,
                                                 uint64_t seed = 0, BaseHasher* hasher = nullptr);

}  // namespace trireme
