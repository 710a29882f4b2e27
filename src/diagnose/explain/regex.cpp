#include "diagnose/explain/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <charconv>

#include "base/error.h"

namespace trireme::diagnose {
namespace {

PCRE2_SPTR code_units(const char* text) { return reinterpret_cast<PCRE2_SPTR>(text); }

}  // namespace

struct Regex::Code {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{nullptr, pcre2_match_data_free};
};

Regex::Regex(std::string_view pattern) : code_(std::make_shared<Code>()) {
  std::string source;
  for (const char byte : pattern) source += byte == ' ' ? std::string(R"(\s*+)") : std::string(1, byte);
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_->code.reset(pcre2_compile(code_units(source.c_str()), source.size(), 0, &status, &offset, nullptr));
  expect(code_->code != nullptr, "the program's own regexes compile");
  pcre2_jit_compile(code_->code.get(), PCRE2_JIT_COMPLETE);  // where it cannot, the interpreter runs
  code_->data.reset(pcre2_match_data_create_from_pattern(code_->code.get(), nullptr));
}

std::optional<Regex::Groups> Regex::find(std::string_view text, size_t limit) const {
  if (text.empty()) return std::nullopt;
  const int count =
      pcre2_match(code_->code.get(), code_units(text.data()), text.size(), 0, 0, code_->data.get(), nullptr);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(code_->data.get());
  if (count <= 0 || bounds[0] >= limit) return std::nullopt;
  Groups groups;
  groups.regex_ = this;
  for (int i = 0; i < count; ++i, bounds += 2)
    groups.texts_.push_back(bounds[0] == PCRE2_UNSET ? "" : text.substr(bounds[0], bounds[1] - bounds[0]));
  return groups;
}

std::string_view Regex::Groups::text(const char* name) const {
  const int index = pcre2_substring_number_from_name(regex_->code_->code.get(), code_units(name));
  return index >= 0 && index < std::ssize(texts_) ? texts_[index] : "";
}

std::optional<int> Regex::Groups::number(const char* name) const {
  const std::string_view digits = text(name);
  int value = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

}  // namespace trireme::diagnose
