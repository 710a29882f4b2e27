#pragma once

// The safetensors format: the header's length in 8 bytes, the header in JSON, then the tensors' bytes with no gaps.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/files.h"

namespace trireme {

struct StoredTensor {
  std::string name;
  std::string stored_dtype;    // as the file spells it: "BF16", "I64"
  std::optional<DType> dtype;  // set for F32, F16 and BF16 only
  std::vector<int64_t> shape;
  int64_t elements = 0;
  int64_t offset = 0;  // from the start of the file
  int64_t bytes = 0;
};

class SafetensorsFile {
 public:
  // Reads the header and checks it against itself and the file's size. Any fault is an InputError.
  explicit SafetensorsFile(fs::path path);

  const fs::path& path() const { return file_.path(); }
  const std::vector<StoredTensor>& tensors() const { return tensors_; }  // in the order of their bytes

  // Copies elements as they are stored. Thread-safe. Nothing is mapped, so resident memory stays flat.
  void read(const StoredTensor& tensor, int64_t first_element, int64_t count, void* to) const;

 private:
  File file_;
  std::vector<StoredTensor> tensors_;
};

struct TensorSpec {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;

  int64_t bytes() const;
};

// Everything before the first tensor's bytes.
std::string safetensors_header(const std::vector<TensorSpec>& tensors);

// Streams tensors into a file, so that none has to be whole in memory. `path` changes only when `finish` succeeds.
class SafetensorsWriter {
 public:
  SafetensorsWriter(fs::path path, const std::vector<TensorSpec>& tensors);
  SafetensorsWriter(const SafetensorsWriter&) = delete;
  SafetensorsWriter& operator=(const SafetensorsWriter&) = delete;
  ~SafetensorsWriter();

  // The tensors' bytes, in order, in pieces of any size.
  void append(std::span<const std::byte> bytes);
  int64_t bytes_left() const { return bytes_left_; }
  // Every byte must have been appended. Returns once they are on the disk.
  void finish();

 private:
  void write_header_once();

  fs::path path_;
  std::string unwritten_header_;
  int64_t bytes_left_ = 0;
  File draft_;
};

}  // namespace trireme
