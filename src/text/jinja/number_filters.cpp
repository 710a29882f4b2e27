#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <string>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

// Without what Python allows in a number and from_chars does not.
std::string plain_digits(const Call& call) {
  call.box.spend(call.self.size());
  std::string digits(without_spaces(call.self.text()));
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.erase(0, 1);
  if (!digits.starts_with('_') && !digits.ends_with('_') && digits.find("__") == std::string::npos) {
    std::erase(digits, '_');
  }
  return digits;
}

template <class Number, class... Base>
std::optional<Number> read_all(std::string_view digits, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  if (error == std::errc::invalid_argument || end != digits.data() + digits.size()) return std::nullopt;
  if (error != std::errc()) fail_as_unsupported("a number of more than 64 bits");
  return number;
}

std::optional<double> real_of(const Call& call) {
  call.self.require_defined();
  if (call.self.is_text()) return read_all<double>(plain_digits(call));
  return call.self.is_number() ? std::optional(call.self.number()) : std::nullopt;
}

Value to_float(const Call& call) {
  const auto [fallback] = call.bind({"default"});
  const std::optional<double> number = real_of(call);
  return number || !fallback.is_given() ? Value::real(number.value_or(0)) : fallback;
}

Value to_int(const Call& call) {
  const auto [fallback, given_base] = call.bind({"default", "base"});
  if (call.self.is_whole()) return Value::integer(call.self.whole());
  if (const int64_t base = given_base.whole_or(10); call.self.is_text() && base >= 2 && base <= 36) {
    std::string digits = plain_digits(call);
    if (base != 10 && digits.starts_with(base == 16 ? "0x" : (base == 8 ? "0o" : "0b"))) digits.erase(0, 2);
    if (const auto number = read_all<int64_t>(digits, static_cast<int>(base))) return Value::integer(*number);
  }
  if (const std::optional<double> number = real_of(call); number && std::isfinite(*number)) return truncated(*number);
  return fallback.is_given() ? fallback : Value::integer(0);
}

Value absolute(const Call& call) {
  const Value& number = call.only_self();
  if (!number.is_whole()) return Value::real(std::fabs(number.number()));
  return apply(call.box, Operator::kMultiply, number, Value::integer(number.whole() < 0 ? -1 : 1));
}

Value rounded(const Call& call) {
  const auto [precision, given_method] = call.bind({"precision", "method"});
  const int64_t decimals = precision.whole_or(0);
  if (decimals < 0 || decimals > 20) fail_as_unsupported("rounding to fewer than 0 or more than 20 decimals");
  const std::string_view method = given_method.is_given() ? given_method.text() : "common";
  if (method == "common") {
    if (call.self.is_whole()) return Value::integer(call.self.whole());
    // Decimal printing rounds the exact value to even, as Python does.
    return Value::real(read_all<double>(fmt::format("{:.{}f}", call.self.number(), decimals)).value_or(NAN));
  }
  if (method != "ceil" && method != "floor") fail("round's method must be common, ceil or floor");
  const double scale = std::pow(10, decimals);
  const double scaled = call.self.number() * scale;
  return Value::real(truncated(method == "ceil" ? std::ceil(scaled) : std::floor(scaled)).number() / scale);
}

constexpr Builtin kNumberFilters[] = {{"int", to_int}, {"float", to_float}, {"abs", absolute}, {"round", rounded}};

}  // namespace

std::span<const Builtin> number_filters() { return kNumberFilters; }

Value truncated(double number) {
  if (!(std::fabs(number) < 0x1p63)) fail_as_unsupported("an integer of more than 64 bits");
  return Value::integer(static_cast<int64_t>(number));
}

}  // namespace trireme::jinja
