#include "data/files/text_input.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/pulse.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr size_t kChunk = 1 << 16;

int64_t line_ends_in(std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) ++count;
  return count;
}

}  // namespace

TextInput::TextInput(std::unique_ptr<ByteStream> bytes) : bytes_(std::move(bytes)) {
  more();
  if (rest().starts_with(kByteOrderMark)) consume(kByteOrderMark.size());
}

bool TextInput::more() {
  if (ended_) return false;
  buffer_.erase(0, start_);
  start_ = 0;
  const size_t before = buffer_.size();
  if (before > kLongestRow) {
    fail(0, "the row that starts here is longer than " + format_bytes(kLongestRow),
         "look for a missing quote or line break, or split the row");
  }
  const size_t wanted = std::clamp(2 * before, before + kChunk, kLongestRow + kChunk);
  while (!ended_ && buffer_.size() < wanted) {
    const size_t from = buffer_.size();
    buffer_.resize(from + kChunk);
    buffer_.resize(from + bytes_->read(buffer_.data() + from, kChunk));
    ended_ = buffer_.size() == from;
    unify_line_ends(from);
    pulse::beat();
  }
  return buffer_.size() > before;
}

void TextInput::unify_line_ends(size_t from) {
  if (!after_cr_ && buffer_.find('\r', from) == std::string::npos) return;
  size_t to = from;
  for (const char c : std::string_view(buffer_).substr(from)) {
    if (c != '\n' || !after_cr_) buffer_[to++] = c == '\r' ? '\n' : c;
    after_cr_ = c == '\r';
  }
  buffer_.resize(to);
}

void TextInput::consume(size_t count) {
  const std::string_view consumed = rest().substr(0, count);
  line_ += line_ends_in(consumed);
  start_ += consumed.size();
}

size_t TextInput::line_end(size_t from) {
  while (true) {
    const size_t end = rest().find('\n', from);
    if (end != std::string_view::npos) return end;
    from = rest().size();
    if (!more()) return from;
  }
}

bool TextInput::skip(std::string_view characters) {
  while (true) {
    consume(rest().find_first_not_of(characters));
    if (rest().size() < kByteOrderMark.size() && more()) continue;
    if (!rest().starts_with(kByteOrderMark)) return !rest().empty();
    consume(kByteOrderMark.size());
  }
}

bool TextInput::skip_blank_lines() {
  while (skip("\n")) {
    const size_t end = line_end();
    if (!without_blanks(rest().substr(0, end)).empty()) return true;
    consume(end);
  }
  return false;
}

void TextInput::fail(size_t at, std::string_view problem, std::string_view remedy) const {
  throw InputError(fmt::format("{}:{}", bytes_->name(), line_ + line_ends_in(rest().substr(0, at))), problem, remedy);
}

}  // namespace trireme
