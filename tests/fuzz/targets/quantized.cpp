#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "fuzz/targets.h"
#include "model/decoded_files.h"

namespace trireme::fuzz {
namespace {

// So that a changed shape gets past the safetensors reader, the offsets and the data are made to suit the header.
std::string file_of(const Input& input) {
  constexpr int64_t kMostBytes = 1 << 16;
  const std::map<std::string, int64_t> sizes = {{"F32", 4}, {"BF16", 2}, {"F16", 2}};
  const Json tensors = Json::parse(input["tensors"], "tensors", "write JSON");
  nlohmann::json header = nlohmann::json::object();
  std::string data;
  for (const std::string& name : tensors.keys()) {
    const Json tensor = tensors[name];
    const std::string dtype = tensor["dtype"].string();
    std::string bytes = input["pattern"] + '\x38';
    nlohmann::json shape = tensor["shape"] ? tensor["shape"].raw() : nlohmann::json();
    int64_t size = sizes.contains(dtype) ? sizes.at(dtype) : 1;
    if (tensor["text"]) {
      bytes = tensor["text"].raw().dump();
      shape = {size = std::ssize(bytes)};
    } else {
      for (const Json& side : tensor["shape"].items())
        size = std::min(size * std::clamp<int64_t>(side.integer(), 0, kMostBytes), kMostBytes);
    }
    if (name.ends_with("quant_map")) {
      const auto levels = std::as_bytes(name.ends_with("nested_quant_map") ? block_levels_of(kNf4) : levels_of(kNf4));
      bytes.assign(reinterpret_cast<const char*>(levels.data()), levels.size());
    }
    header[name] = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {data.size(), data.size() + size}}};
    for (int64_t i = 0; i < size; ++i) data += bytes[i % bytes.size()];
  }
  const std::string text = header.dump();
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data;
}

struct Folder {
  Folder() { fs::create_directories(path); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / ("trireme-fuzz-" + std::to_string(::getpid()));
};

}  // namespace

void quantized(const Input& input) {
  static const Folder folder;
  File(folder.path / "model.safetensors", File::Mode::kReplace).write(file_of(input));
  const DecodedFiles files(folder.path);
  for (const StoredTensor& tensor : files.tensors()) {
    if (files.quantized(tensor) == nullptr) continue;
    std::vector<uint32_t> whole(tensor.elements);  // as bits, since a scale may be NaN
    files.read(tensor, 0, tensor.elements, whole.data());
    const int64_t first = tensor.elements / 3;
    std::vector<uint32_t> part(tensor.elements / 2);
    files.read(tensor, first, std::ssize(part), part.data());
    expect(std::equal(part.begin(), part.end(), whole.begin() + first), "values do not depend on where a read starts");
  }
}

}  // namespace trireme::fuzz
