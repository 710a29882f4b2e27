#include "model/extra_tensors.h"

#include <cstring>
#include <string_view>

#include "base/error.h"
#include "base/json.h"
#include "store/safetensors.h"

namespace trireme {

std::string pack_tensors(const std::vector<ExtraTensor>& tensors) {
  std::vector<TensorSpec> specs;
  std::string data;
  for (const ExtraTensor& tensor : tensors) {
    specs.push_back({tensor.name, DType::kF32, tensor.shape});
    data.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float));
  }
  return safetensors_header(specs) + data;
}

std::vector<ExtraTensor> unpack_tensors(const std::string& contents, const std::string& place) {
  constexpr const char* kRemedy = "use an earlier checkpoint";
  uint64_t length = 0;
  if (contents.size() >= sizeof length) std::memcpy(&length, contents.data(), sizeof length);
  if (length == 0 || length > contents.size() - sizeof length) throw InputError(place, "it has no header", kRemedy);
  const Json header = Json::parse(std::string_view(contents).substr(sizeof length, length), place, kRemedy);
  const std::string_view data = std::string_view(contents).substr(sizeof length + length);

  std::vector<ExtraTensor> tensors;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") continue;
    ExtraTensor& tensor = tensors.emplace_back(ExtraTensor{name});
    double bytes = sizeof(float);
    for (const Json& extent : header[name]["shape"].items())
      bytes *= static_cast<double>(tensor.shape.emplace_back(extent.integer()));
    const std::vector<Json> offsets = header[name]["data_offsets"].items();
    const int64_t start = offsets.empty() ? -1 : offsets.front().integer();
    if (start < 0 || bytes <= 0 || static_cast<double>(start) + bytes > static_cast<double>(data.size()))
      header[name].fail("the tensor reaches beyond the file");
    tensor.values.resize(static_cast<size_t>(bytes) / sizeof(float));
    std::memcpy(tensor.values.data(), data.data() + start, static_cast<size_t>(bytes));
  }
  return tensors;
}

}  // namespace trireme
