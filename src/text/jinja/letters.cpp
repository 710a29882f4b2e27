#include "text/jinja/letters.h"

#include <utf8proc.h>

#include <array>
#include <string>

#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

bool is_cased(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LT;
}

void append_lower(std::string_view text, size_t at, std::string& to) {
  constexpr char32_t kDottedI = 0x130;
  constexpr char32_t kSigma = 0x3a3;
  constexpr char32_t kFinalSigma = 0x3c2;
  const auto [code, size] = utf8::character_at(text, at);
  if (code == kDottedI) {
    to += "i\xcc\x87";
    return;
  }
  const bool is_final_sigma = code == kSigma && at > 0 && is_cased(utf8::character_before(text, at).code) &&
                              (at + size == text.size() || !is_cased(utf8::character_at(text, at + size).code));
  utf8::append(is_final_sigma ? kFinalSigma : utf8proc_tolower(static_cast<int32_t>(code)), to);
}

// Some small letters, such as ß and ligatures, have a capital of several. Case folding knows their parts.
void append_capital(char32_t code, bool starts_word, std::string& to) {
  std::array<int32_t, 4> parts = {static_cast<int32_t>(code)};
  const bool is_small = category_of(code) == UTF8PROC_CATEGORY_LL;
  const auto count =
      is_small ? utf8proc_decompose_char(parts[0], parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr) : 1;
  const auto raise = starts_word ? utf8proc_totitle : utf8proc_toupper;
  if (count < 2 || count > std::ssize(parts)) return utf8::append(raise(static_cast<int32_t>(code)), to);
  for (int i = 0; i < count; ++i) utf8::append(starts_word && i > 0 ? parts[i] : raise(parts[i]), to);
}

bool takes_capital(std::string_view text, size_t at, Case wanted) {
  if (wanted == Case::kLower || wanted == Case::kUpper) return wanted == Case::kUpper;
  if (at == 0 || wanted == Case::kCapitalized) return at == 0;
  const char32_t before = utf8::character_before(text, at).code;
  if (wanted == Case::kTitle) return !is_cased(before);
  return is_space(before) || std::u32string_view(U"-({[<").find(before) != std::u32string_view::npos;
}

}  // namespace

bool is_letter(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }

bool is_alphanumeric(char32_t code) {
  return is_letter(code) || (category_of(code) >= UTF8PROC_CATEGORY_ND && category_of(code) <= UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t code) {
  return code == ' ' || (category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_SO);
}

Value change_case(Sandbox& box, const Value& text, Case wanted) {
  box.spend(text.text().size());
  TextBuilder out(box);
  append_rewritten(out, text, [&](char32_t code, size_t at, std::string& to) {
    if (!takes_capital(text.text(), at, wanted)) return append_lower(text.text(), at, to);
    append_capital(code, wanted == Case::kCapitalized || wanted == Case::kTitle, to);
  });
  return out.text().as(wanted == Case::kFilterTitle ? Flavour::kPlain : text.flavour());
}

bool has_case(Sandbox& box, std::string_view text, Case wanted) {
  box.spend(text.size());
  bool any = false;
  for (size_t at = 0; at < text.size(); at += utf8::character_at(text, at).size) {
    const char32_t code = utf8::character_at(text, at).code;
    if (!is_cased(code)) continue;
    if (category_of(code) != (wanted == Case::kUpper ? UTF8PROC_CATEGORY_LU : UTF8PROC_CATEGORY_LL)) return false;
    any = true;
  }
  return any;
}

}  // namespace trireme::jinja
