#include "store/safetensors.h"

#include <sys/mman.h>

#include "base/error.h"
#include "fuzz/targets.h"

namespace trireme::fuzz {
namespace {

std::string file_of(const Input& input) {
  const std::string header = input["header"];
  const uint64_t length = header.size();
  return input.find("file").value_or(std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
                                     input["data"]);
}

}  // namespace

void safetensors(const Input& input) {
  static const fs::path path = "/proc/self/fd/" + std::to_string(::memfd_create("safetensors", MFD_CLOEXEC));
  const std::string bytes = file_of(input);
  File(path, File::Mode::kReplace).write(bytes);

  const SafetensorsFile file(path);
  for (const StoredTensor& tensor : file.tensors()) {
    expect(tensor.offset >= 0 && tensor.bytes >= 0 && tensor.bytes <= std::ssize(bytes) - tensor.offset,
           "a tensor lies in its file");
    if (!tensor.dtype) continue;
    std::string elements(tensor.elements * size_of(*tensor.dtype), '\0');
    file.read(tensor, 0, tensor.elements, elements.data());
    expect(elements == bytes.substr(tensor.offset, tensor.bytes), "a tensor is read as it is stored");
  }
}

}  // namespace trireme::fuzz
