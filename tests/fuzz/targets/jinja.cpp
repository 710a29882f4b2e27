#include "base/error.h"
#include "fuzz/targets.h"
#include "text/jinja/template.h"
#include "text/utf8.h"

namespace trireme::fuzz {

void jinja(const Input& input) {
  // Low enough that work which the sandbox fails to count stands out as a timeout.
  constexpr trireme::jinja::Limits kLimits{.steps = 50'000, .memory = 4 << 20, .text = 1 << 20};
  const trireme::jinja::Template parsed(input["template"], "template");
  const std::string text = parsed.render(input.find("variables").value_or("{}"), kLimits);
  expect(std::ssize(text) <= kLimits.text, "the output keeps to its limit");
  expect(utf8::is_valid(text), "the output is UTF-8");
}

}  // namespace trireme::fuzz
