#include "data/files/byte_stream.h"

#include <fmt/format.h>
#include <iconv.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {
namespace {

using namespace std::string_view_literals;

constexpr const char* kFetchAgain = "copy or download it again";

// Turns one stream into another, through a library that takes and gives as much as it likes.
class Filter : public ByteStream {
 public:
  explicit Filter(std::unique_ptr<ByteStream> source) : ByteStream(source->name()), source_(std::move(source)) {}

 protected:
  // Advances both past what it has used. With room in `out`, it uses neither only if it needs more input.
  virtual void convert(std::string_view& in, std::span<char>& out) = 0;
  virtual bool may_end_here() const { return true; }

 private:
  size_t produce(char* to, size_t count) final {
    constexpr size_t kChunk = 1 << 16;
    for (std::span<char> out(to, count);;) {
      const size_t before = in_.size();
      convert(in_, out);
      if (out.size() < count) return count - out.size();
      if (in_.size() < before) continue;

      buffer_.erase(0, buffer_.size() - before);
      buffer_.resize(before + kChunk);
      buffer_.resize(before + source_->read(buffer_.data() + before, kChunk));
      in_ = buffer_;
      if (in_.size() > before) continue;
      if (!in_.empty() || !may_end_here()) throw InputError(name(), "the file is cut short", kFetchAgain);
      return 0;
    }
  }

  std::unique_ptr<ByteStream> source_;
  std::string buffer_;
  std::string_view in_;
};

class Gunzip : public Filter {
 public:
  explicit Gunzip(std::unique_ptr<ByteStream> source) : Filter(std::move(source)) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~Gunzip() override { inflateEnd(&stream_); }

 private:
  // A file may be several members, as `cat` and parallel compressors make it, with zeros after them.
  void convert(std::string_view& in, std::span<char>& out) override {
    if (between_members_) in.remove_prefix(std::min(in.find_first_not_of('\0'), in.size()));
    if (between_members_ && in.empty()) return;
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw InputError(
          name(), fmt::format("the gzip data is damaged: {}", stream_.msg != nullptr ? stream_.msg : zError(status)),
          kFetchAgain);
    }
    in.remove_prefix(in.size() - stream_.avail_in);
    out = out.last(stream_.avail_out);
    between_members_ = status == Z_STREAM_END;
    if (between_members_) inflateReset(&stream_);
  }
  bool may_end_here() const override { return between_members_; }

  z_stream stream_{};
  bool between_members_ = false;
};

class Unzstd : public Filter {
 public:
  explicit Unzstd(std::unique_ptr<ByteStream> source) : Filter(std::move(source)) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);  // as `zstd --long=31` writes
  }

 private:
  void convert(std::string_view& in, std::span<char>& out) override {
    if (between_frames_ && in.empty()) return;
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0)
      throw InputError(name(), fmt::format("the zstd data is damaged: {}", ZSTD_getErrorName(status)), kFetchAgain);
    in.remove_prefix(from.pos);
    out = out.subspan(to.pos);
    between_frames_ = status == 0;
  }
  bool may_end_here() const override { return between_frames_; }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool between_frames_ = true;
};

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;

Converter converter_from(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  return {reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : converter, iconv_close};
}

class Recode : public Filter {
 public:
  Recode(std::unique_ptr<ByteStream> source, const std::string& encoding)
      : Filter(std::move(source)), encoding_(encoding), converter_(converter_from(encoding)) {
    if (!converter_) throw InputError(name(), "this system cannot read " + encoding, "save the file as UTF-8");
  }

 private:
  void convert(std::string_view& in, std::span<char>& out) override {
    if (in.empty()) return;
    char* from = const_cast<char*>(in.data());
    char* to = out.data();
    size_t from_left = in.size();
    size_t to_left = out.size();
    const bool illegal = iconv(converter_.get(), &from, &from_left, &to, &to_left) == SIZE_MAX && errno == EILSEQ;
    line_ += std::count(out.data(), to, '\n');
    if (illegal) {
      throw InputError(fmt::format("{}:{}", name(), line_), "the text is not valid " + shorten(encoding_),
                       "save the file as UTF-8, or set data.encoding to what it is");
    }
    in.remove_prefix(in.size() - from_left);
    out = out.last(to_left);
  }

  std::string encoding_;
  Converter converter_;
  int64_t line_ = 1;
};

// By the byte-order mark; without one, by the zero bytes in two characters of ASCII.
std::string unicode_form(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) return "UTF-8";
  if (start == "\xff\xfe\0\0"sv) return "UTF-32LE";
  if (start == "\0\0\xfe\xff"sv) return "UTF-32BE";
  std::string zeros;
  for (const char byte : start) zeros += byte == '\0' ? '0' : 'x';
  if (start.starts_with("\xff\xfe") || zeros == "x0x0") return "UTF-16LE";
  if (start.starts_with("\xfe\xff") || zeros == "0x0x") return "UTF-16BE";
  return "";
}

}  // namespace

size_t ByteStream::read(char* to, size_t count) {
  if (peeked_.empty()) return produce(to, count);
  const size_t given = peeked_.copy(to, count);
  peeked_.erase(0, given);
  return given;
}

std::string_view ByteStream::peek(size_t count) {
  constexpr size_t kChunk = 4096;  // a filter needs room for a whole character
  for (size_t got = 1; got > 0 && peeked_.size() < count;) {
    const size_t before = peeked_.size();
    peeked_.resize(before + kChunk);
    got = produce(peeked_.data() + before, kChunk);
    peeked_.resize(before + got);
  }
  return std::string_view(peeked_).substr(0, count);
}

std::unique_ptr<ByteStream> decompressed(std::unique_ptr<ByteStream> bytes) {
  const std::string_view magic = bytes->peek(4);
  if (magic.starts_with("\x1f\x8b")) return std::make_unique<Gunzip>(std::move(bytes));
  // The second is a skippable frame, with which pzstd starts.
  if (magic == "\x28\xb5\x2f\xfd" || magic == "\x50\x2a\x4d\x18") return std::make_unique<Unzstd>(std::move(bytes));
  return bytes;
}

std::unique_ptr<ByteStream> as_utf8(std::unique_ptr<ByteStream> bytes, const std::string& encoding) {
  std::string form = unicode_form(bytes->peek(4));
  if (form.empty()) form = encoding;
  if (form.empty() || form == "UTF-8") return bytes;
  return std::make_unique<Recode>(std::move(bytes), form);
}

// A suffix such as //IGNORE would make iconv drop characters in silence.
bool is_known_encoding(const std::string& encoding) {
  return encoding.find('/') == std::string::npos && converter_from(encoding) != nullptr;
}

}  // namespace trireme
