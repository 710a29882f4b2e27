#include "text/steps/regex_dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/wording.h"

namespace trireme::tokenization {
namespace {

constexpr std::string_view kWordCharacters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
// Outside brackets, Oniguruma's \w also takes Latin-1's superscripts and fractions.
constexpr std::string_view kLatin1Numbers = R"(\x{b2}\x{b3}\x{b9}\x{bc}-\x{be})";

class Translator {
 public:
  Translator(std::string_view regex, std::string_view place) : rest_(regex), place_(place) {}

  std::string translate() {
    if (rest_.starts_with("(?i)")) copy(4);  // further on, the two disagree about how far it reaches
    while (!rest_.empty()) {
      if (rest_[0] == '\\' && rest_.size() > 1) {
        escape();
      } else if (in_brackets_) {
        bracket_member();
      } else if (rest_[0] == '[') {
        open_brackets();
      } else if (rest_.starts_with("(?")) {
        open_group();
      } else if (rest_[0] == '{') {
        interval();
      } else {
        copy(1);
      }
    }
    return translated_;
  }

 private:
  void replace(size_t count, std::string_view with) {
    translated_ += with;
    rest_.remove_prefix(std::min(count, rest_.size()));
  }

  void copy(size_t count) { replace(count, rest_.substr(0, count)); }

  [[noreturn]] void refuse(size_t count) const {
    throw InputError(place_, fmt::format("the regex syntax `{}` is not supported", shorten(rest_, count)),
                     "write the pattern without it, or tokenise the data elsewhere and give rows of input_ids");
  }

  void escape() {
    const char letter = rest_[1];
    const bool is_shared = std::string_view("dDfnrtAz").find(letter) != std::string_view::npos ||
                           std::isalnum(static_cast<unsigned char>(letter)) == 0;
    if (is_shared) {
      copy(2);
    } else if (letter == 's' || letter == 'S') {  // PCRE2's own also takes U+180E
      replace(2, letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})");
    } else if (letter == 'w' && in_brackets_) {
      replace(2, kWordCharacters);
    } else if ((letter == 'w' || letter == 'W') && !in_brackets_) {
      replace(2, fmt::format("[{}{}{}]", letter == 'W' ? "^" : "", kWordCharacters, kLatin1Numbers));
    } else if (letter == 'u') {
      replace(6, fmt::format("\\x{{{}}}", rest_.substr(2, 4)));
    } else if (letter == 'x' && rest_.size() > 3 && rest_[2] >= '0' && rest_[2] <= '7') {  // higher ones are bytes
      copy(3);
    } else if (rest_.starts_with("\\x{")) {
      copy(3 + braced().size());
    } else if (rest_.starts_with("\\p{") || rest_.starts_with("\\P{")) {
      property();
    } else {
      refuse(2);
    }
  }

  // What stands between the braces of an escape such as \p{Lu}.
  std::string_view braced() const { return rest_.substr(3, rest_.find('}') - 3); }

  // A long name is taken for a script. Without `sc:`, PCRE2 would add the characters that it shares with others.
  void property() {
    const std::string_view name = braced();
    replace(3 + name.size(), fmt::format("{}{}{}", rest_.substr(0, 3), name.size() > 2 ? "sc:" : "", name));
  }

  void open_brackets() {
    in_brackets_ = true;
    copy(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) copy(1);
  }

  void bracket_member() {
    if (rest_[0] == '[' || rest_.starts_with("&&")) refuse(2);  // PCRE2 has no sets of sets
    in_brackets_ = rest_[0] != ']';
    copy(1);
  }

  void open_group() {
    for (const std::string_view opening : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (rest_.starts_with(opening)) return copy(opening.size());
    }
    refuse(3);
  }

  // In Ruby's syntax {n,m}+ is not possessive, {n}? is not lazy, and {,m} is not literal text.
  void interval() {
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close != std::string_view::npos && close > 1 && rest_[close] == '}') {
      const std::string_view after = rest_.substr(close + 1);
      const bool is_exact = rest_.find(',') > close;
      if (rest_[1] == ',') refuse(close + 1);
      if (after.starts_with('+') || (is_exact && after.starts_with('?'))) refuse(close + 2);
    }
    copy(1);
  }

  std::string_view rest_;
  std::string_view place_;
  std::string translated_;
  bool in_brackets_ = false;
};

}  // namespace

std::string to_pcre2_dialect(std::string_view regex, std::string_view place) {
  return Translator(regex, place).translate();
}

}  // namespace trireme::tokenization
