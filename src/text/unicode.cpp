#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/error.h"
#include "text/unicode_tables.h"
#include "text/utf8.h"

namespace trireme::unicode {
namespace {

using unicode_tables::Range;
using CodePoints = std::vector<utf8proc_int32_t>;

constexpr size_t kLongestDecomposition = 18;  // of U+FDFA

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

void append_decomposed(char32_t code, NormalForm form, CodePoints& codes) {
  const bool compatible = form == NormalForm::kNfkc || form == NormalForm::kNfkd;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::array<utf8proc_int32_t, kLongestDecomposition> parts;
  const auto count =
      utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(), options, nullptr);
  expect(count > 0 && count <= std::ssize(parts), "a character decomposes into at most 18");
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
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

// Moves decomposed `codes` to the end of `text`, in `form`.
void flush(CodePoints& codes, NormalForm form, std::string& text) {
  if (codes.empty()) return;
  order_marks(codes);
  if (form == NormalForm::kNfc || form == NormalForm::kNfkc) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const utf8proc_int32_t code : codes) utf8::append(code, text);
  codes.clear();
}

}  // namespace

bool is_whitespace(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const utf8proc_category_t category = category_of(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_numeric(char32_t code) {
  if (code < 0x80) return code >= '0' && code <= '9';
  const utf8proc_category_t category = category_of(code);
  return (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) ||
         find_range(kNumbersOfUnicode17, code) != nullptr;
}

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  // Letters, marks, decimal digits and letter-like numbers are neighbours in utf8proc's list.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         code == 0x200c || code == 0x200d || find_range(kEnclosedLetters, code) != nullptr;
}

std::string_view with_settled_categories(std::string_view text, std::string& storage) {
  storage.clear();
  for (size_t at = 0; at < text.size();) {
    const utf8::Character character = utf8::character_at(text, at);
    if (const Range* unsettled = find_range(unicode_tables::kUnsettled, character.code)) {
      storage += text.substr(storage.size(), at - storage.size());
      utf8::append(unsettled->stand_in, storage);
    }
    at += character.size;
  }
  if (storage.empty()) return text;
  storage += text.substr(storage.size());
  return storage;
}

void append_normalized(std::string_view text, NormalForm form, std::string& normalized) {
  const auto is_ascii = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
  CodePoints pending;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const size_t ascii = std::ranges::find_if_not(rest, is_ascii) - rest.begin();
    const utf8::Character character = utf8::character_at(text, at);
    // ASCII is in every form already, but the last of a run may take an accent that follows.
    size_t unchanged = ascii > 1 ? ascii - 1 : 0;
    if (find_range(unicode_tables::kNeverNormalized, character.code) != nullptr) unchanged = character.size;
    if (unchanged > 0) {
      flush(pending, form, normalized);
      normalized += rest.substr(0, unchanged);
      at += unchanged;
    } else {
      append_decomposed(character.code, form, pending);
      at += character.size;
    }
  }
  flush(pending, form, normalized);
}

}  // namespace trireme::unicode
