#include "text/steps/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "text/steps/unicode_tables.h"
#include "text/utf8.h"

namespace trireme::unicode {
namespace {

using unicode_tables::Range;
using CodePoints = std::vector<utf8proc_int32_t>;
using Parts = std::array<utf8proc_int32_t, 18>;  // as many as U+FDFA has

// The only symbols that count as letters: A to Z in circles and squares.
constexpr Range kEnclosedLetters[] = {{0x24b6, 0x24e9}, {0x1f130, 0x1f149}, {0x1f150, 0x1f169}, {0x1f170, 0x1f189}};
// `tokenizers` takes its numbers from Rust's standard library, which is a version ahead of its regex engine.
constexpr Range kNumbersOfUnicode17[] = {{0x11de0, 0x11de9}, {0x16ff4, 0x16ff6}};

const Range* find_range(std::span<const Range> ranges, char32_t code) {
  if (code < ranges.front().first) return nullptr;
  const auto found = std::ranges::lower_bound(ranges, code, {}, &Range::last);
  return found != ranges.end() && found->first <= code ? &*found : nullptr;
}

utf8proc_category_t category_of(char32_t code) {
  const Range* unsettled = find_range(unicode_tables::kUnsettled, code);
  return utf8proc_category(static_cast<utf8proc_int32_t>(unsettled != nullptr ? unsettled->stand_in : code));
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Returns how many parts it has.
ptrdiff_t decompose(char32_t code, NormalForm form, Parts& parts) {
  const bool compatible = form == NormalForm::kNfkc || form == NormalForm::kNfkd;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  const auto count =
      utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), std::ssize(parts), options, nullptr);
  expect(count > 0 && count <= std::ssize(parts), "a character decomposes into at most 18");
  return count;
}

// utf8proc's own ordering is quadratic in the length of a run of marks.
void order_marks(CodePoints& codes) {
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::ranges::find(first + 1, codes.end(), 0, combining_class);
    if (!std::ranges::is_sorted(first, last, {}, combining_class)) {
      std::ranges::stable_sort(first, last, {}, combining_class);
    }
    first = last;
  }
}

void append_normalized(std::string_view text, NormalForm form, CodePoints& codes, std::string& normalized) {
  codes.clear();
  for (size_t at = 0; at < text.size();) {
    const utf8::Character character = utf8::character_at(text, at);
    Parts parts;
    codes.insert(codes.end(), parts.begin(), parts.begin() + decompose(character.code, form, parts));
    at += character.size;
  }
  order_marks(codes);
  if (form == NormalForm::kNfc || form == NormalForm::kNfkc) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const utf8proc_int32_t code : codes) utf8::append(code, normalized);
}

// What `kCompute` says of a character, worked out only the first time that any thread asks.
template <bool (*kCompute)(char32_t)>
bool remembered(char32_t code) {
  enum Answer : uint8_t { kUnasked, kNo, kYes };
  static std::array<std::atomic<Answer>, 0x20000> answers;  // the planes above are rare
  if (code >= answers.size()) return kCompute(code);
  Answer answer = answers[code].load(std::memory_order_relaxed);
  if (answer == kUnasked) {
    answer = kCompute(code) ? kYes : kNo;
    answers[code].store(answer, std::memory_order_relaxed);
  }
  return answer == kYes;
}

template <const auto& kRanges>
bool is_in(char32_t code) {
  return find_range(kRanges, code) != nullptr;
}

bool is_separator(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_number(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) || is_in<kNumbersOfUnicode17>(code);
}

// Of U+0130, only the first of two.
char32_t lower_case_of(char32_t code) {
  if (const Range* recent = find_range(unicode_tables::kRecentCapitals, code)) return recent->stand_in;
  return is_in<unicode_tables::kUnsettled>(code) ? code : utf8proc_tolower(static_cast<utf8proc_int32_t>(code));
}

bool is_capital(char32_t code) { return lower_case_of(code) != code; }

// Whether normalising may move it past the character before it, or join the two.
bool leans_back(char32_t code) {
  if (is_in<unicode_tables::kNeverNormalized>(code)) return false;
  Parts parts;
  decompose(code, NormalForm::kNfkd, parts);
  const utf8proc_category_t category = utf8proc_category(parts[0]);
  const bool ends_a_syllable = parts[0] >= 0x1160 && parts[0] <= 0x11ff;  // in Hangul
  return ends_a_syllable || (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME);
}

template <NormalForm kForm>
bool is_normal_alone(char32_t code) {
  Parts parts;
  if (decompose(code, kForm, parts) == 1) return static_cast<char32_t>(parts[0]) == code;
  std::string text;
  std::string normalized;
  CodePoints codes;
  utf8::append(code, text);
  append_normalized(text, kForm, codes, normalized);
  return normalized == text;
}

// Takes one character at a time with those that lean on it. Most stand alone and are normal already.
template <NormalForm kForm>
void normalize_to(tokenization::Rewriter& text) {
  const std::string_view input = text.input();
  CodePoints codes;
  std::string normalized;
  for (size_t at = 0; at < input.size();) {
    while (at + 1 < input.size() && utf8::is_ascii(input[at]) && utf8::is_ascii(input[at + 1])) ++at;
    const utf8::Character first = utf8::character_at(input, at);
    const size_t begin = std::exchange(at, at + first.size);
    if (remembered<is_in<unicode_tables::kNeverNormalized>>(first.code)) continue;
    while (at < input.size() && remembered<leans_back>(utf8::character_at(input, at).code)) {
      at += utf8::character_at(input, at).size;
    }
    if (at == begin + first.size && remembered<is_normal_alone<kForm>>(first.code)) continue;
    const TextSpan span{begin, at};
    normalized.clear();
    append_normalized(span.of(input), kForm, codes, normalized);
    if (normalized != span.of(input)) text.replace(span, normalized);
  }
}

}  // namespace

bool is_whitespace(char32_t code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 || remembered<is_separator>(code);
}

bool is_numeric(char32_t code) { return remembered<is_number>(code); }

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  // Letters, marks, decimal digits and letter-like numbers are neighbours in utf8proc's list.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         code == 0x200c || code == 0x200d || is_in<kEnclosedLetters>(code);
}

bool is_punctuation(char32_t code) { return remembered<is_in<unicode_tables::kPunctuation>>(code); }
bool is_invisible(char32_t code) { return remembered<is_in<unicode_tables::kInvisible>>(code); }
bool is_nonspacing_mark(char32_t code) { return remembered<is_in<unicode_tables::kNonspacingMarks>>(code); }
bool is_mark(char32_t code) { return remembered<is_in<unicode_tables::kMarks>>(code); }
bool is_ideograph(char32_t code) { return remembered<is_in<unicode_tables::kIdeographs>>(code); }
bool changes_in_lower_case(char32_t code) { return remembered<is_capital>(code); }

void append_lower_case(char32_t code, std::string& text) {
  utf8::append(lower_case_of(code), text);
  if (code == 0x130) utf8::append(0x307, text);  // the dot of the Turkish capital I stays
}

size_t skip_whitespace_back(std::string_view text, size_t at, size_t limit) {
  while (at > limit && is_whitespace(utf8::character_before(text, at).code)) {
    at -= utf8::character_before(text, at).size;
  }
  return at;
}

size_t skip_whitespace(std::string_view text, size_t at) {
  while (at < text.size() && is_whitespace(utf8::character_at(text, at).code)) {
    at += utf8::character_at(text, at).size;
  }
  return at;
}

size_t end_of_grapheme(std::string_view text, size_t begin) {
  utf8proc_int32_t state = 0;
  utf8::Character last = utf8::character_at(text, begin);
  size_t end = begin + last.size;
  for (; end < text.size(); end += last.size) {
    const auto before = static_cast<utf8proc_int32_t>(last.code);
    last = utf8::character_at(text, end);
    if (utf8proc_grapheme_break_stateful(before, static_cast<utf8proc_int32_t>(last.code), &state)) break;
  }
  return end;
}

std::string_view with_settled_categories(std::string_view text, std::string& storage) {
  storage.clear();
  for (size_t at = 0; at < text.size();) {
    const utf8::Character character = utf8::character_at(text, at);
    if (character.size > 1 && remembered<is_in<unicode_tables::kUnsettled>>(character.code)) {
      storage += text.substr(storage.size(), at - storage.size());
      utf8::append(find_range(unicode_tables::kUnsettled, character.code)->stand_in, storage);
    }
    at += character.size;
  }
  if (storage.empty()) return text;
  storage += text.substr(storage.size());
  return storage;
}

void normalize(NormalForm form, tokenization::Rewriter& text) {
  switch (form) {
    case NormalForm::kNfc: return normalize_to<NormalForm::kNfc>(text);
    case NormalForm::kNfd: return normalize_to<NormalForm::kNfd>(text);
    case NormalForm::kNfkc: return normalize_to<NormalForm::kNfkc>(text);
    case NormalForm::kNfkd: return normalize_to<NormalForm::kNfkd>(text);
  }
}

}  // namespace trireme::unicode
