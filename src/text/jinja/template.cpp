#include "text/jinja/template.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace trireme::jinja {

Template::Template(std::string_view source, std::string place)
    : place_(std::move(place)), program_(std::make_unique<Program>()) {
  constexpr int64_t kLargestSource = 1 << 20;
  if (std::ssize(source) > kLargestSource) {
    throw InputError(place_,
                     fmt::format("a template may have {}, and this has {}", format_bytes(kLargestSource),
                                 format_bytes(std::ssize(source))),
                     "name a file that holds only a Jinja template");
  }
  if (const size_t valid = utf8::valid_length(source); valid < source.size()) {
    fail_at(1 + static_cast<int>(std::ranges::count(source.substr(0, valid), '\n')),
            {"the template is not valid UTF-8", "save it as UTF-8"});
  }
  int line = 1;
  try {
    parse(source, *program_, line);
  } catch (const Fault& fault) {
    fail_at(line, {fault.problem, "correct the template"});
  }
}

Template::Template(Template&&) noexcept = default;
Template::~Template() = default;

bool Template::has_generation_blocks() const { return program_->has_generation_blocks; }

Value Template::render(Sandbox& box, const Context& context) const {
  Interpreter interpreter(box, *program_, context);
  try {
    return interpreter.run();
  } catch (const Fault& fault) {
    fail_at(interpreter.line(), fault);
  }
}

std::string Template::render(std::string_view variables, const Limits& limits) const {
  Sandbox box(limits);
  try {
    return std::string(render(box, {.variables = from_json(box, variables).entries()}).text());
  } catch (const Fault& fault) {
    throw InputError(place_, "the variables cannot be read: " + fault.problem, "give them as a JSON object");
  }
}

void Template::fail_at(int line, const Fault& fault) const {
  throw InputError(fmt::format("{}:{}", place_, line), fault.problem, fault.remedy);
}

}  // namespace trireme::jinja
