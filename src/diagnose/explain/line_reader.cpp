#include "diagnose/explain/line_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace trireme::diagnose {
namespace {

constexpr size_t kBufferBytes = 256 << 10;
constexpr size_t kLongestLine = 16 << 10;
constexpr int kMostRepeats = 8;
constexpr char kEscape = '\x1b';

// Not a function, which the searches would call through a pointer.
constexpr auto is_control = [](char byte) { return static_cast<unsigned char>(byte) < ' '; };

// Returns the end of the sequence whose escape character lies just before `at`.
char* skip_escape(char* at, char* end) {
  if (at == end || is_control(*at)) return at;
  const char kind = *at++;
  if (kind == ']') return std::find_if(at, end, is_control);  // a title or link, which a control character closes
  if (kind == '(' && at != end && !is_control(*at)) return at + 1;
  if (kind != '[') return at;
  at = std::find_if(at, end, [](char byte) { return byte < ' ' || byte > '?'; });
  return at == end || is_control(*at) ? at : at + 1;
}

}  // namespace

LineReader::LineReader(ByteSource source) : source_(std::move(source)), buffer_(kBufferBytes) {}

void LineReader::refill() {
  kept_ = std::string(line_);
  line_ = kept_;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  while (end_ < 2 * kLongestLine && !exhausted_) {
    const int64_t got = source_(buffer_.data() + end_, static_cast<int64_t>(kBufferBytes - end_));
    end_ += got;
    exhausted_ = got == 0;
  }
}

// Cleans the line where it lies.
std::string_view LineReader::take_line() {
  char* const first = buffer_.data() + begin_;
  char* const limit = first + std::min(end_ - begin_, kLongestLine);
  char* in = std::find_if(first, limit, is_control);
  char* out = in;
  while (in != limit) {
    const char byte = *in++;
    if (!is_control(byte) || byte == '\t') {
      *out++ = byte;
    } else if (byte == kEscape) {
      in = skip_escape(in, limit);
    } else if (byte == '\n' || byte == '\r') {
      newlines_ += byte == '\n' ? 1 : 0;
      break;
    }
  }
  begin_ += in - first;
  return {first, out};
}

bool LineReader::next() {
  while (true) {
    if (end_ - begin_ < kLongestLine && !exhausted_) refill();
    if (begin_ == end_) return false;
    const int64_t number = newlines_ + 1;
    const std::string_view line = take_line();
    if (line.empty()) continue;
    repeats_ = line == line_ ? repeats_ + 1 : 0;
    if (repeats_ > kMostRepeats) continue;
    previous_ = std::exchange(line_, line);
    previous_number_ = std::exchange(number_, number);
    return true;
  }
}

}  // namespace trireme::diagnose
