#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace trireme {

// Bytes that are read once, from first to last. Damaged ones are an InputError.
class ByteStream {
 public:
  explicit ByteStream(std::string name) : name_(std::move(name)) {}
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  const std::string& name() const { return name_; }

  // Returns how many bytes it read, at most `count`: 0 only at the end.
  size_t read(char* to, size_t count);
  // The next `count` bytes, or all that are left, without using them up.
  std::string_view peek(size_t count);

 private:
  virtual size_t produce(char* to, size_t count) = 0;

  std::string name_;
  std::string peeked_;
};

// What `bytes` hold if they are gzip or zstd, which their first bytes tell; else `bytes` themselves.
std::unique_ptr<ByteStream> decompressed(std::unique_ptr<ByteStream> bytes);

// `bytes` in UTF-8. They are in UTF-16 or UTF-32 if they start as those do; else in `encoding`, if that is not empty.
std::unique_ptr<ByteStream> as_utf8(std::unique_ptr<ByteStream> bytes, const std::string& encoding);

bool is_known_encoding(const std::string& encoding);

}  // namespace trireme
