#pragma once

// The GGUF container, version 3: typed keys, the tensors' descriptions, and their data.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/files.h"

namespace trireme::gguf {

// ggml's numbers. A block of Q8_0 is an fp16 scale and 32 signed bytes.
enum class Type : uint32_t { kF32 = 0, kF16 = 1, kQ8 = 8, kBF16 = 30 };
inline constexpr int64_t kQ8Block = 32;

Type type_of(DType dtype);
// Nothing for Q8_0.
std::optional<DType> dtype_of(Type type);

// The keys, already encoded.
class Keys {
 public:
  void add(std::string_view key, std::string_view text);
  void add_flag(std::string_view key, bool flag);
  void add_count(std::string_view key, int64_t count);
  void add_number(std::string_view key, double number);
  void add_list(std::string_view key, std::span<const std::string> texts);
  void add_list(std::string_view key, std::span<const int32_t> counts);
  void add_list(std::string_view key, std::span<const float> numbers);
  void add_flags(std::string_view key, const std::vector<bool>& flags);

  int64_t count() const { return count_; }
  const std::string& bytes() const { return bytes_; }

 private:
  enum class Kind : uint32_t { kU32 = 4, kI32 = 5, kF32 = 6, kBool = 7, kString = 8, kArray = 9 };

  void begin(std::string_view key, Kind kind);
  void begin_list(std::string_view key, Kind kind, size_t size);

  int64_t count_ = 0;
  std::string bytes_;
};

struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape;  // the slowest dimension first, as elsewhere; the file has the reverse
  Type type = Type::kF32;
};

// Streams tensors into a file, which appears at `path` only when `finish` succeeds.
class Writer {
 public:
  Writer(fs::path path, const Keys& keys, std::vector<TensorInfo> tensors);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Whole rows of the tensor whose turn it is. A value that its type cannot hold is an InputError.
  void append(std::span<const float> values);
  void finish();

 private:
  fs::path path_;
  std::vector<TensorInfo> tensors_;
  File draft_;
  std::string pending_;
  size_t current_ = 0;
  int64_t values_done_ = 0;  // of that tensor
};

}  // namespace trireme::gguf
