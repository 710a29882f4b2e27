#include "store/variables.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/wording.h"

namespace trireme {

bool is_on(const char* name) {
  const std::string value = environment_variable(name).value_or("");
  const auto equals = [&](const char* word) { return ::strcasecmp(value.c_str(), word) == 0; };
  return equals("1") || equals("on") || equals("yes") || equals("true");
}

const char* first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (environment_variable(name)) return name;
  }
  return nullptr;
}

std::chrono::milliseconds read_timeout(const char* name, std::chrono::milliseconds fallback) {
  constexpr double kLongestTimeoutSeconds = 600;
  const auto text = environment_variable(name);
  if (!text) return fallback;
  char* end = nullptr;
  const double seconds = std::strtod(text->c_str(), &end);
  if (*end != '\0' || !(seconds >= 0)) {
    throw InputError(name, fmt::format("\"{}\" is not a number of seconds", shorten(*text)), "correct or unset it");
  }
  if (seconds == 0) return fallback;
  return std::chrono::milliseconds(std::llround(std::ceil(1000 * std::min(seconds, kLongestTimeoutSeconds))));
}

}  // namespace trireme
