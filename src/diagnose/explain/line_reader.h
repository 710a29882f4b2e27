#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme::diagnose {

// Reads the next bytes, at most `count`, and returns how many: 0 at the end.
using ByteSource = std::function<int64_t(char* to, int64_t count)>;

// Any bytes as lines of text, in fixed memory. A carriage return ends a line too, and an overlong line comes in
// pieces. Terminal escapes and control characters are dropped, as are empty lines and long runs of one line.
class LineReader {
 public:
  explicit LineReader(ByteSource source);

  // False at the end. The views below last until the next call.
  bool next();

  std::string_view line() const { return line_; }
  std::string_view previous() const { return previous_; }
  // As an editor counts them: by newlines, from 1.
  int64_t number() const { return number_; }
  int64_t previous_number() const { return previous_number_; }

 private:
  void refill();
  std::string_view take_line();

  ByteSource source_;
  std::vector<char> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool exhausted_ = false;

  std::string_view line_;
  std::string_view previous_;
  std::string kept_;  // holds line_ while the buffer is refilled
  int64_t newlines_ = 0;
  int64_t number_ = 0;
  int64_t previous_number_ = 0;
  int64_t repeats_ = 0;
};

}  // namespace trireme::diagnose
