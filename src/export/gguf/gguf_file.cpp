#include "export/gguf/gguf_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/tensor.h"

namespace trireme::gguf {
namespace {

constexpr int64_t kAlignment = 32;
constexpr int64_t kQ8Bytes = sizeof(Float16) + kQ8Block;

template <class Plain>
void put(std::string& bytes, Plain value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void put_text(std::string& bytes, std::string_view text) {
  put<uint64_t>(bytes, text.size());
  bytes += text;
}

int64_t bytes_for(Type type, int64_t values) {
  return type == Type::kQ8 ? values / kQ8Block * kQ8Bytes : values * size_of(*dtype_of(type));
}

// With the arithmetic of llama-quantize, so that the bytes are the same.
void quantize_q8(std::span<const float> values, char* to) {
  for (; !values.empty(); values = values.subspan(kQ8Block), to += kQ8Bytes) {
    float largest = 0;
    for (const float value : values.first(kQ8Block)) largest = std::max(largest, std::abs(value));
    const float step = largest / 127;
    const float inverse = step > 0 ? 1 / step : 0;
    const Float16 scale = Float16::from(step);
    std::memcpy(to, &scale, sizeof(scale));
    for (int64_t i = 0; i < kQ8Block; ++i) to[sizeof(scale) + i] = static_cast<char>(std::lround(values[i] * inverse));
  }
}

}  // namespace

Type type_of(DType dtype) {
  return dtype == DType::kF32 ? Type::kF32 : (dtype == DType::kF16 ? Type::kF16 : Type::kBF16);
}

std::optional<DType> dtype_of(Type type) {
  if (type == Type::kQ8) return std::nullopt;
  return type == Type::kF32 ? DType::kF32 : (type == Type::kF16 ? DType::kF16 : DType::kBF16);
}

void Keys::begin(std::string_view key, Kind kind) {
  ++count_;
  put_text(bytes_, key);
  put(bytes_, kind);
}

void Keys::begin_list(std::string_view key, Kind kind, size_t size) {
  begin(key, Kind::kArray);
  put(bytes_, kind);
  put<uint64_t>(bytes_, size);
}

void Keys::add(std::string_view key, std::string_view text) {
  begin(key, Kind::kString);
  put_text(bytes_, text);
}

void Keys::add_flag(std::string_view key, bool flag) {
  begin(key, Kind::kBool);
  put(bytes_, flag);
}

void Keys::add_count(std::string_view key, int64_t count) {
  begin(key, Kind::kU32);
  put(bytes_, static_cast<uint32_t>(count));
}

void Keys::add_number(std::string_view key, double number) {
  begin(key, Kind::kF32);
  put(bytes_, static_cast<float>(number));
}

void Keys::add_list(std::string_view key, std::span<const std::string> texts) {
  begin_list(key, Kind::kString, texts.size());
  for (const std::string& text : texts) put_text(bytes_, text);
}

void Keys::add_list(std::string_view key, std::span<const int32_t> counts) {
  begin_list(key, Kind::kI32, counts.size());
  for (const int32_t count : counts) put(bytes_, count);
}

void Keys::add_list(std::string_view key, std::span<const float> numbers) {
  begin_list(key, Kind::kF32, numbers.size());
  for (const float number : numbers) put(bytes_, number);
}

void Keys::add_flags(std::string_view key, const std::vector<bool>& flags) {
  begin_list(key, Kind::kBool, flags.size());
  for (const bool flag : flags) put(bytes_, flag);
}

Writer::Writer(fs::path path, const Keys& keys, std::vector<TensorInfo> tensors)
    : path_(std::move(path)),
      tensors_(std::move(tensors)),
      draft_(path_.parent_path() / fmt::format(".trireme-{}.draft", path_.filename().string()), File::Mode::kReplace),
      pending_("GGUF") {
  put<uint32_t>(pending_, 3);
  put<uint64_t>(pending_, tensors_.size());
  put<uint64_t>(pending_, keys.count());
  pending_ += keys.bytes();
  int64_t offset = 0;
  for (const TensorInfo& tensor : tensors_) {
    put_text(pending_, tensor.name);
    put<uint32_t>(pending_, tensor.shape.size());
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](int64_t side) { put<uint64_t>(pending_, side); });
    put(pending_, tensor.type);
    put<uint64_t>(pending_, offset);
    offset += round_up(bytes_for(tensor.type, product_of(tensor.shape)), kAlignment);
  }
  pending_.resize(round_up(std::ssize(pending_), kAlignment));
}

Writer::~Writer() {
  std::error_code ignored;
  fs::remove(draft_.path(), ignored);
}

void Writer::append(std::span<const float> values) {
  constexpr size_t kWriteBytes = 8 << 20;
  const TensorInfo& tensor = tensors_[current_];
  const float most =
      tensor.type == Type::kF16 ? Float16::kLargest : (tensor.type == Type::kQ8 ? 127 * Float16::kLargest : INFINITY);
  if (!std::ranges::all_of(values, [&](float value) { return std::abs(value) <= most; })) {
    throw InputError(path_.string(),
                     fmt::format("{} has a value that is too large for its type, or is not a number", tensor.name),
                     "use export.dtype=bf16; if that fails too, the weights are damaged");
  }
  const size_t start = pending_.size();
  pending_.resize(start + bytes_for(tensor.type, std::ssize(values)));
  if (const std::optional<DType> dtype = dtype_of(tensor.type)) {
    convert_on_host(&pending_[start], *dtype, values.data(), DType::kF32, std::ssize(values));
  } else {
    quantize_q8(values, &pending_[start]);
  }
  values_done_ += std::ssize(values);
  if (values_done_ == product_of(tensor.shape)) {
    const int64_t bytes = bytes_for(tensor.type, std::exchange(values_done_, 0));
    pending_.append(round_up(bytes, kAlignment) - bytes, '\0');
    ++current_;
  }
  if (pending_.size() < kWriteBytes) return;
  draft_.write(pending_);
  draft_.write_behind();
  pending_.clear();
}

void Writer::finish() {
  expect(current_ == tensors_.size(), "every tensor has been appended");
  draft_.write(pending_);
  draft_.sync();
  fs::rename(draft_.path(), path_);
  sync_folder(path_.parent_path());
}

}  // namespace trireme::gguf
