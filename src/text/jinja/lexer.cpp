#include "text/jinja/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/wording.h"
#include "text/jinja/letters.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

bool is_one_of(std::string_view text, size_t at, std::string_view choices) {
  return at < text.size() && choices.find(text[at]) != std::string_view::npos;
}

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Every line ends in \n, but for the last, which ends in nothing.
std::string with_plain_newlines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

// Appends what the escape at the start of `rest`, after its backslash, stands for, and returns its length.
size_t read_escape(std::string_view rest, std::string& to) {
  if (const size_t simple = std::string_view("\\'\"abfnrtv").find(rest[0]); simple != std::string_view::npos) {
    to += "\\'\"\a\b\f\n\r\t\v"[simple];
    return 1;
  }
  if (rest[0] == '\n') return 1;
  if (rest[0] == 'N') fail_as_unsupported("the escape \\N");
  const bool is_octal = is_one_of(rest, 0, "01234567");
  if (!is_octal && !is_one_of(rest, 0, "xuU")) {
    // Jinja first writes what is not ASCII as an escape, whose backslash this one then takes.
    const auto [code, size] = utf8::character_at(rest, 0);
    to += size > 1 ? escape_of(code) : std::string{'\\', rest[0]};
    return size;
  }
  const size_t wanted = rest[0] == 'x' ? 2 : (rest[0] == 'u' ? 4 : 8);
  const std::string_view digits = is_octal ? rest.substr(0, 3) : rest.substr(1, wanted);
  uint32_t code = 0;
  const char* const end = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
  if ((!is_octal && end != digits.data() + wanted) || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
    fail(fmt::format("the escape \\{} does not name a character", rest[0]));
  }
  utf8::append(code, to);
  return end - rest.data();
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != std::string_view::npos && !is_one_of(rest_, at + 1, "{%#")) at = rest_.find('{', at + 1);
      read_data(std::min(at, rest_.size()));
      if (!rest_.empty()) read_tag();
    }
    add(Token::Type::kEnd, "");
    return std::move(tokens_);
  }

 private:
  void add(Token::Type type, std::string_view text) { tokens_.push_back({type, line_, std::string(text)}); }

  void skip(size_t bytes) {
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, bytes), '\n'));
    rest_.remove_prefix(bytes);
  }
  void skip_spaces() { skip(rest_.size() - without_spaces(rest_, Side::kLeft).size()); }

  // The text up to the tag at `size`, less the whitespace that the tag strips.
  void read_data(size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size);
    if (is_one_of(tag, 2, "-")) {
      text = without_spaces(text, Side::kRight);
    } else if (is_one_of(tag, 1, "%#") && !is_one_of(tag, 2, "+")) {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || text.data() == source_.data() || *(text.data() - 1) == '\n';
      if (starts_line && without_spaces(text.substr(line_start)).empty()) text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Type::kData, text);
    skip(size);
  }

  // Skips `mark`, which closes a tag, and the whitespace that it strips. False if it does not come next.
  bool skip_close(std::string_view mark, bool trims_newline) {
    const bool strips = rest_.starts_with('-');
    const bool keeps = rest_.starts_with('+') && mark != "}}";
    if (!rest_.substr(strips || keeps ? 1 : 0).starts_with(mark)) return false;
    skip(mark.size() + (strips || keeps ? 1 : 0));
    if (strips) skip_spaces();
    if (trims_newline && !keeps && rest_.starts_with('\n')) skip(1);
    return true;
  }

  // If `text` starts with a block tag that holds only `word`, the length up to the tag's closing mark; else 0.
  static size_t tag_with_only(std::string_view text, std::string_view word) {
    std::string_view inside = without_spaces(text.substr(is_one_of(text, 2, "-+") ? 3 : 2), Side::kLeft);
    if (!skip_prefix(inside, word)) return 0;
    inside = without_spaces(inside, Side::kLeft);
    return inside.substr(is_one_of(inside, 0, "-+") ? 1 : 0).starts_with("%}") ? text.size() - inside.size() : 0;
  }

  void read_raw() {
    skip(tag_with_only(rest_, "raw"));
    skip_close("%}", /*trims_newline=*/false);
    size_t at = rest_.find("{%");
    while (at != std::string_view::npos && tag_with_only(rest_.substr(at), "endraw") == 0)
      at = rest_.find("{%", at + 1);
    if (at == std::string_view::npos) fail("'raw' has no 'endraw'");
    read_data(at);
    skip(tag_with_only(rest_, "endraw"));
    skip_close("%}", /*trims_newline=*/true);
  }

  void read_tag() {
    const char type = rest_[1];
    if (type == '%' && tag_with_only(rest_, "raw") > 0) return read_raw();
    skip(is_one_of(rest_, 2, "-+") ? 3 : 2);
    if (type == '#') {
      const size_t end = rest_.find("#}");
      if (end == std::string_view::npos) fail("a comment is never closed");
      skip(end > 0 && is_one_of(rest_, end - 1, "-+") ? end - 1 : end);
      skip_close("#}", /*trims_newline=*/true);
      return;
    }
    const bool is_block = type == '%';
    add(is_block ? Token::Type::kOpenBlock : Token::Type::kOpenOutput, "");
    for (int64_t open_braces = 0; !rest_.empty();) {
      skip_spaces();
      const int line = line_;
      if (open_braces <= 0 && skip_close(is_block ? "%}" : "}}", is_block)) {
        tokens_.push_back({is_block ? Token::Type::kCloseBlock : Token::Type::kCloseOutput, line, ""});
        return;
      }
      open_braces += rest_.starts_with('{') ? 1 : (rest_.starts_with('}') ? -1 : 0);
      if (!rest_.empty()) read_token();
    }
  }

  void read_token() {
    if (is_one_of(rest_, 0, "'\"")) return read_string();
    if (is_one_of(rest_, 0, "0123456789")) return read_number();
    size_t size = 0;
    while (size < rest_.size() && (rest_[size] == '_' || is_alphanumeric(utf8::character_at(rest_, size).code))) {
      size += utf8::character_at(rest_, size).size;
    }
    if (size > 0) return take(Token::Type::kName, size);
    for (const std::string_view symbol : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return take(Token::Type::kSymbol, 2);
    }
    if (is_one_of(rest_, 0, "+-*/%~[](){}<>=.:|,")) return take(Token::Type::kSymbol, 1);
    fail(fmt::format("unexpected '{}'", printable(rest_.substr(0, utf8::character_at(rest_, 0).size))));
  }

  void take(Token::Type type, size_t size) {
    add(type, rest_.substr(0, size));
    skip(size);
  }

  void read_string() {
    std::string text;
    size_t at = 1;
    while (at + 1 < rest_.size() && rest_[at] != rest_[0]) {
      const char next = rest_[at++];
      if (next != '\\') text += next;
      if (next == '\\') at += read_escape(rest_.substr(at), text);
    }
    if (!is_one_of(rest_, at, rest_.substr(0, 1))) fail("a string is never closed");
    add(Token::Type::kString, text);
    skip(at + 1);
  }

  void read_number() {
    constexpr std::string_view kDecimalDigits = "0123456789";
    const auto end_of = [&](std::string_view digits, size_t at) {
      while (is_one_of(rest_, at, digits) || (is_one_of(rest_, at, "_") && is_one_of(rest_, at + 1, digits))) ++at;
      return at;
    };
    if (rest_[0] == '0' && is_one_of(rest_, 1, "xXoObB")) {
      return take(Token::Type::kInteger, end_of("0123456789abcdefABCDEF", 2));
    }
    const size_t whole = end_of(kDecimalDigits, 0);
    if (*(rest_.data() - 1) == '.') return take(Token::Type::kInteger, whole);  // as in `pairs.0.1`
    size_t end = whole;
    if (is_one_of(rest_, end, ".") && is_one_of(rest_, end + 1, kDecimalDigits)) end = end_of(kDecimalDigits, end + 1);
    const size_t exponent = end + (is_one_of(rest_, end + 1, "+-") ? 2 : 1);
    if (is_one_of(rest_, end, "eE") && is_one_of(rest_, exponent, kDecimalDigits))
      end = end_of(kDecimalDigits, exponent);
    take(end == whole ? Token::Type::kInteger : Token::Type::kFloat, end);
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  const std::string text = with_plain_newlines(source);
  return Lexer(text, line).run();
}

}  // namespace trireme::jinja
