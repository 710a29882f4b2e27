#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace trireme::jinja {

struct Program;

// What a rendering sees of the world.
struct Context {
  std::span<const Entry> variables;  // their keys are texts; of two with one key, the first counts
  std::chrono::year_month_day today = std::chrono::sys_days();
  Origin generated = kNoOrigin;  // if set, the origin of all that a {% generation %} block writes
};

// Jinja as Transformers sets it up for chat templates. It reads no file and no clock. Every failure is an InputError
// whose place is the template's, with the line.
class Template {
 public:
  Template(std::string_view source, std::string place);
  Template(Template&&) noexcept;
  ~Template();

  bool has_generation_blocks() const;

  // The result is a text in `box`. Threads may render at once, each in a sandbox of its own.
  Value render(Sandbox& box, const Context& context) const;
  // With the variables as a JSON object.
  std::string render(std::string_view variables, const Limits& limits = {}) const;

 private:
  [[noreturn]] void fail_at(int line, const Fault& fault) const;

  std::string place_;
  std::unique_ptr<Program> program_;
};

}  // namespace trireme::jinja
