#include <fmt/format.h>

#include <set>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/tensor.h"
#include "store/safetensors.h"

namespace trireme {
namespace {

std::string_view stored_name_of(DType dtype) {
  switch (dtype) {
    case DType::kF32: return "F32";
    case DType::kBF16: return "BF16";
    case DType::kF16: return "F16";
    case DType::kI32: return "I32";
    case DType::kF64: return "F64";
  }
  return {};
}

}  // namespace

std::string safetensors_header(const std::vector<TensorSpec>& tensors) {
  JsonValue header = {{"__metadata__", {{"format", "pt"}}}};
  std::set<std::string_view> names = {"__metadata__"};
  int64_t offset = 0;
  for (const TensorSpec& tensor : tensors) {
    expect(names.insert(tensor.name).second, "the tensors of a file have distinct names");
    append_member(header, tensor.name,
                  {{"dtype", stored_name_of(tensor.dtype)},
                   {"shape", tensor.shape},
                   {"data_offsets", {offset, offset + tensor.bytes()}}});
    offset += tensor.bytes();
  }
  std::string json = json_text(header);
  // Readers that map the file need the data to start aligned.
  const uint64_t length = round_up(std::ssize(json), 8);
  json.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + json;
}

int64_t TensorSpec::bytes() const { return size_of(dtype) * product_of(shape); }

// Writing a draft also protects the Hub cache: `path` may be a link to a blob, which writing in place would ruin.
SafetensorsWriter::SafetensorsWriter(fs::path path, const std::vector<TensorSpec>& tensors)
    : path_(std::move(path)),
      unwritten_header_(safetensors_header(tensors)),
      draft_(path_.string() + ".draft", File::Mode::kReplace) {
  for (const TensorSpec& tensor : tensors) bytes_left_ += tensor.bytes();
}

SafetensorsWriter::~SafetensorsWriter() {
  std::error_code ignored;
  fs::remove(draft_.path(), ignored);
}

void SafetensorsWriter::append(std::span<const std::byte> bytes) {
  expect(std::ssize(bytes) <= bytes_left_, "no more bytes are appended than the tensors hold");
  write_header_once();
  draft_.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  // At each multiple of the interval, so that `finish` never waits long for the disk with no sign of progress.
  constexpr int64_t kWriteBehindBytes = int64_t{8} << 20;
  const int64_t before = std::exchange(bytes_left_, bytes_left_ - std::ssize(bytes));
  if (before / kWriteBehindBytes != bytes_left_ / kWriteBehindBytes) draft_.write_behind();
}

void SafetensorsWriter::finish() {
  expect(bytes_left_ == 0, "all the tensors' bytes are appended before the file is finished");
  write_header_once();
  draft_.sync();
  std::error_code error;
  fs::rename(draft_.path(), path_, error);
  if (error) throw RunError(path_.string(), "cannot write the file: " + error.message(), "check what is at that path");
}

// Not in the constructor, where a full disk would skip the destructor and leave the draft behind.
void SafetensorsWriter::write_header_once() { draft_.write(std::exchange(unwritten_header_, {})); }

}  // namespace trireme
