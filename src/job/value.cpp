#include "job/value.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"

namespace trireme {

std::string Value::shown() const {
  switch (shape) {
    case Shape::kNull: return "an empty value";
    case Shape::kScalar: return fmt::format("'{}'", shorten(text));
    case Shape::kList: return shorten(fmt::format("[{}]", fmt::join(items, ", ")));
    default: return "a nested value";
  }
}

const Value* Value::find(std::string_view entry) const {
  const auto found = std::ranges::find(children, entry, &Value::name);
  return found == children.end() ? nullptr : &*found;
}

void Value::allow_only(const std::vector<std::string>& known) const {
  for (const Value& child : children) {
    if (std::ranges::count(known, child.name) > 0) continue;
    child.refuse(
        fmt::format("unknown key '{}'", shorten(child.name)),
        fmt::format("did you mean {}? the keys here are {}", *nearest_name(child.name, known), list_of(known)));
  }
}

void Value::refuse(std::string_view expected) const {
  refuse(fmt::format("{} is not valid here", shown()), fmt::format("give {}", expected));
}

void Value::refuse(std::string_view problem, std::string_view remedy) const {
  throw InputError(place, problem, remedy);
}

std::optional<double> parse_number(std::string_view text) {
  std::string digits(text.starts_with('+') ? text.substr(1) : text);
  std::erase(digits, '_');
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<int64_t> parse_bytes(std::string_view text) {
  std::string upper = upper_case(text);
  std::erase(upper, ' ');
  const size_t unit_start = std::min(upper.find_first_of("KMGTPB"), upper.size());
  const std::string unit = upper.substr(unit_start);
  const auto number = parse_number(upper.substr(0, unit_start));

  double scale = 1;
  if (!unit.empty() && unit != "B") {
    // A bare letter is binary, as in Slurm's --mem=500G.
    const std::string ending = unit.substr(1);
    if (unit[0] == 'B' || (ending != "B" && ending != "IB" && !ending.empty())) return std::nullopt;
    scale = std::pow(ending == "B" ? 1000 : 1024, 1 + std::string_view("KMGTP").find(unit[0]));
  }
  if (!number || *number * scale < 1 || *number * scale > 1e18) return std::nullopt;
  return std::llround(*number * scale);
}

}  // namespace trireme
