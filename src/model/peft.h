#pragma once

// LoRA adapters as the files of Hugging Face's PEFT.

#include <memory>
#include <optional>
#include <string>

#include "base/random.h"
#include "model/adapter_config.h"
#include "model/file_tensors.h"
#include "model/weight_source.h"

namespace trireme {

struct NamedTensor {
  std::string name;  // in the file
  FileTensor parts;
  // Unless `rows` is 0, the tensor is just these rows of its one part.
  int64_t first_row = 0;
  int64_t rows = 0;

  std::vector<int64_t> shape() const { return rows > 0 ? std::vector{rows, parts[0]->cols} : parts[0]->stored.shape; }
  void stream(const ReadRows& read, const ValueSink& sink) const {
    rows > 0 ? stream_rows(*parts[0], first_row, rows, read, sink) : stream_tensor(parts, read, sink);
  }
};

// The tensors of the adapter's file: the adapters, and each module that trains beside them, whole, as PEFT's
// `modules_to_save` has it. PEFT cannot both adapt and save a projection, so one whose weight trains is saved merged.
std::vector<NamedTensor> adapter_tensors(const Architecture& architecture, const ParameterTable& table);

// The text of adapter_config.json. `base` is a folder, a URL, or a Hub name with an optional "@revision".
std::string adapter_config(const Architecture& architecture, const ParameterTable& table, const std::string& base);

// Adds scale B A to a weight's elements from `first` on. `a` is whole, and `b` has the weight's rows from that
// element's row on.
void add_low_rank(const Parameter& weight, int64_t first, std::span<float> values, std::span<const float> a,
                  std::span<const float> b, const Lora& lora);

// The name of the part of B that has a weight's rows.
inline std::string adapter_out_name(const Parameter& weight) {
  return weight.module + ending_of(Kind::kAdapterOut) + weight.name.substr(weight.stored.name.size());
}

// Among a table's elements from `first` on, replaces row `ids[i]` by row i of `rows`.
void replace_rows(std::span<float> values, int64_t first, std::span<const int32_t> ids, std::span<const float> rows);

// Reads the model's own weights with their adapters merged in.
ReadRows merging_adapters(const ParameterTable& table, const Lora& lora, ReadRows read);

// The draws with which an export or a merge rounds a parameter, by logical index.
inline RandomStream rounding_draws(uint64_t seed, const Parameter& parameter) {
  return RandomStream(seed, "export").fork(parameter.name);
}

// The adapters in `folder`, without their token rows.
Lora saved_lora(const Architecture& architecture, const fs::path& folder);

// `base` with the adapter in `folder`. If the architecture has adapters, they must be just like these, and go on from
// their values; if not, these are merged into the weights. What does not fit is an InputError.
// With `rounding_seed`, merged weights are rounded to the base's dtype, just as an export with that seed would be.
std::unique_ptr<WeightSource> adapted_weights(const Architecture& architecture, std::unique_ptr<WeightSource> base,
                                              const fs::path& folder, std::optional<uint64_t> rounding_seed = {});

}  // namespace trireme
