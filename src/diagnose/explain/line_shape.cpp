#include "diagnose/explain/line_shape.h"

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace trireme::diagnose {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMostDigits = 9;
constexpr size_t kReach = 400;  // how far back a look goes, so that a long line costs no more than short ones

bool is_in_name(char byte) { return is_letter(byte) || is_digit(byte) || byte == '_' || byte == '.'; }

// Reads a line from the left. What does not match takes nothing.
struct Cursor {
  std::string_view text;
  size_t at = 0;

  bool take(std::string_view wanted) {
    if (!text.substr(at).starts_with(wanted)) return false;
    at += wanted.size();
    return true;
  }
  template <class Test>
  size_t skip(Test test, size_t most = kReach) {
    const size_t first = at;
    while (at < text.size() && at - first < most && test(text[at])) ++at;
    return at - first;
  }
  std::optional<int> number() {
    const size_t first = at;
    int value = 0;
    for (; at < text.size() && at - first < kMostDigits && is_digit(text[at]); ++at)
      value = 10 * value + text[at] - '0';
    return at > first ? std::optional(value) : std::nullopt;
  }
  bool take_space_or_end() { return at == text.size() || take(" "); }
};

// srun pads its labels to one width.
bool take_slurm_label(Cursor& cursor, Who& who) {
  cursor.skip([](char byte) { return byte == ' '; }, 4);
  const auto task = cursor.number();
  if (!task || !cursor.take(":") || !cursor.take_space_or_end()) return false;
  who.task = *task;
  return true;
}

bool take_bracketed_label(Cursor& cursor, Who& who) {
  if (!cursor.take("[")) return false;
  const bool is_rank = cursor.take("rank");
  if (is_rank || cursor.take("default")) {
    const auto number = cursor.number();
    if (!number || !cursor.take("]:")) return false;
    (is_rank ? who.rank : who.local_rank) = *number;
    if (is_rank) cursor.take(" ");
    return true;
  }
  if (cursor.take("prterun") || cursor.take("mpirun")) cursor.skip([](char byte) { return byte != '@'; });
  cursor.take("@");
  auto task = cursor.number();
  if (cursor.take(",")) task = cursor.number();
  if (!task || !(cursor.take("]<stderr>:") || cursor.take("]<stdout>:") || cursor.take("] "))) return false;
  who.task = *task;
  return true;
}

bool starts_with_keyword(std::string_view code) {
  constexpr std::array<std::string_view, 9> kKeywords = {"raise ",  "except ", "assert ", "if ",    "elif ",
                                                         "return ", "print(",  "# ",      "logger."};
  return std::ranges::any_of(kKeywords, [&](std::string_view keyword) { return code.starts_with(keyword); });
}

}  // namespace

bool is_blank(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte == ' ' || byte == '\t'; });
}

Prefix read_prefix(std::string_view line) {
  Prefix prefix;
  if (Cursor cursor{line}; take_slurm_label(cursor, prefix.who)) prefix.size = cursor.at;
  for (Cursor cursor{line, prefix.size}; take_bracketed_label(cursor, prefix.who);) prefix.size = cursor.at;
  return prefix;
}

std::optional<int> last_rank_label(std::string_view text) {
  const size_t first = text.size() - std::min(text.size(), kReach);
  for (size_t at = text.size(); at-- > first;) {
    if (text[at] != '[') continue;
    Cursor cursor{text, at + 1};
    const auto rank = cursor.take("rank") ? cursor.number() : std::nullopt;
    if (rank && cursor.take("]")) return rank;
  }
  return std::nullopt;
}

std::optional<int> number_after(std::string_view text, size_t at, std::string_view separators) {
  Cursor cursor{text, at};
  cursor.skip([&](char byte) { return std::ranges::find(separators, byte) != separators.end(); }, 64);
  return cursor.number();
}

std::optional<int> number_before(std::string_view text, size_t at) {
  if (at > 0 && text[at - 1] == ' ') --at;
  size_t first = at;
  while (first > 0 && at - first < kMostDigits && is_digit(text[first - 1])) --first;
  return Cursor{text.substr(0, at), first}.number();
}

std::string_view loss_after(std::string_view text, size_t at) {
  Cursor cursor{text, at};
  cursor.skip([](char byte) { return byte == ' ' || byte == ':' || byte == '=' || byte == '\'' || byte == '"'; }, 8);
  const size_t first = cursor.at;
  if (cursor.skip(is_digit) == 0 || !cursor.take(".") || cursor.skip(is_digit) == 0) return {};
  return text.substr(first, cursor.at - first);
}

std::optional<int> bar_count(std::string_view text, size_t at) {
  const size_t first = at - std::min<size_t>(at, 64);
  const size_t open = text.substr(first, at - first).rfind('[');
  const size_t slash = open == kNowhere ? kNowhere : text.substr(first, open).rfind('/');
  return slash == kNowhere ? std::nullopt : number_before(text, first + slash);
}

bool starts_a_line(std::string_view text, size_t at) {
  if (is_blank(text.substr(0, at))) return true;
  const std::string_view before = text.substr(at - std::min(at, kReach), std::min(at, kReach));
  const size_t last = before.find_last_not_of(' ');
  if (last == kNowhere || before[last] != ']') return false;
  const std::string_view figures = before.substr(before.rfind('[') + 1);
  return is_digit(figures.front()) && (figures.find("/s") != kNowhere || figures.find("s/") != kNowhere);
}

std::optional<size_t> exception_begin(std::string_view text, size_t end) {
  if (text[end - 1] == ':') --end;
  size_t first = end;
  while (first > 0 && end - first < kReach && is_in_name(text[first - 1])) --first;
  const std::string_view name = text.substr(first, end - first);
  const bool is_class = name.ends_with("Exception") || (name.ends_with("Error") && name != "Error");
  return is_class ? std::optional(first) : std::nullopt;
}

bool looks_raised(std::string_view text) {
  Cursor cursor{text};
  const std::string_view name = text.substr(0, cursor.skip(is_in_name));
  if (!is_blank(text.substr(cursor.at)) && !cursor.take(": ")) return false;
  const std::string_view last = name.substr(name.rfind('.') + 1);
  if (last.size() < 4 || !is_capital(last[0]) || is_capital(last.back()) || last.ends_with("Warning")) return false;
  return last.size() < name.size() || std::ranges::count_if(last, is_capital) > 1;
}

bool is_source_code(std::string_view text, size_t at) {
  if (text.starts_with("+ ") || text.starts_with("++ ") || text.starts_with("│")) return true;
  const std::string_view before = text.substr(0, std::min(at, kReach));
  const size_t indent = before.find("    ");
  if (indent == kNowhere) return false;
  const size_t first = std::min(text.find_first_not_of(' ', indent), text.size());
  if (starts_with_keyword(text.substr(first))) return true;

  // Or else a line of a longer statement, in which the message is a string.
  const std::string_view code = before.substr(std::min(first, before.size()));
  const size_t quote = code.find_first_of("\"'");
  return quote != kNowhere && std::ranges::count(code, code[quote]) % 2 == 1 &&
         before.substr(0, first + quote).find("Error:") == kNowhere && !code.starts_with("File \"");
}

}  // namespace trireme::diagnose
