#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/strings.h"
#include "data/files/byte_stream.h"

namespace trireme {

inline constexpr size_t kLongestRow = size_t{256} << 20;
inline constexpr size_t kLongestColumnName = 256;
inline constexpr std::string_view kBlanks = " \t\n";

// A window onto a text of any size. CRLF and CR become LF, and a byte-order mark at the start goes.
class TextInput {
 public:
  // `bytes` are UTF-8, though they are not checked here.
  explicit TextInput(std::unique_ptr<ByteStream> bytes);

  // What has been read and not consumed. It holds until `more`.
  std::string_view rest() const { return std::string_view(buffer_).substr(start_); }
  // Makes `rest` about twice as long, so that parsing it again from its start stays linear. False at the end.
  // A `rest` beyond kLongestRow is an InputError.
  bool more();
  bool ended() const { return ended_; }
  void consume(size_t count);

  // Reads on until `rest` holds the end of the line that byte `from` is in, and returns where that is.
  size_t line_end(size_t from = 0);
  // Consumes `characters` and byte-order marks, which files joined by `cat` have within. False at the end.
  bool skip(std::string_view characters);
  // Consumes the lines that have only blanks. False at the end.
  bool skip_blank_lines();

  // That `rest` starts in, from 1.
  int64_t line() const { return line_; }
  // Throws an InputError about the line that byte `at` of `rest` is in.
  [[noreturn]] void fail(size_t at, std::string_view problem, std::string_view remedy) const;

 private:
  void unify_line_ends(size_t from);

  std::unique_ptr<ByteStream> bytes_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t line_ = 1;
  bool after_cr_ = false;
  bool ended_ = false;
};

inline std::string_view without_blanks(std::string_view text) { return stripped(text, kBlanks); }

}  // namespace trireme
