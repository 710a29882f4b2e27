#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trireme {

// A tensor of the source that the language model does not use, such as an encoder's pooler. It goes through to the
// export unchanged.
struct ExtraTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
};

// The name under which a checkpoint keeps them, and that file's contents: safetensors, in fp32.
inline constexpr const char* kExtraTensorsFile = "extra_tensors.safetensors";
std::string pack_tensors(const std::vector<ExtraTensor>& tensors);
// Contents that `pack_tensors` cannot have written are an InputError at `place`.
std::vector<ExtraTensor> unpack_tensors(const std::string& contents, const std::string& place);

}  // namespace trireme
