#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/weight_files.h"

namespace trireme::test {

using Values = std::map<std::string, std::vector<float>>;

// Each tensor of a safetensors file, in fp32.
inline Values values_in(const fs::path& path) {
  const SafetensorsFile file(path);
  Values values;
  for (const StoredTensor& tensor : file.tensors()) {
    std::vector<std::byte> bytes(tensor.bytes);
    file.read(tensor, 0, tensor.elements, bytes.data());
    values[tensor.name].resize(tensor.elements);
    convert_on_host(values[tensor.name].data(), DType::kF32, bytes.data(), *tensor.dtype, tensor.elements);
  }
  return values;
}

}  // namespace trireme::test
