#include "base/passwords.h"

#include <algorithm>
#include <utility>

namespace trireme {
namespace {

constexpr size_t kLongestUrl = 2048;
constexpr size_t kNone = std::string_view::npos;

// Where the password starts and ends in what follows a URL's "//". People leave "/" and "@" in one unescaped.
std::pair<size_t, size_t> find_password(std::string_view url) {
  url = url.substr(0, url.find_first_of(" \t\r\n\"<>"));
  const size_t colon = url.find_first_of(":/[");
  if (colon == kNone || url[colon] != ':') return {};
  const size_t first_at = url.find('@', colon);
  const size_t after_digits = url.find_first_not_of("0123456789", colon + 1);
  if (first_at == kNone || (after_digits > colon + 1 && url[after_digits] == '/')) return {};  // a port
  return {colon + 1, url.rfind('@', url.find('/', first_at))};
}

}  // namespace

std::string without_passwords(std::string_view text) {
  std::string safe;
  for (size_t scheme_end = text.find(":/"); scheme_end != kNone; scheme_end = text.find(":/")) {
    // A URL that was taken for a path has lost its second slash.
    const size_t start = scheme_end + (text.substr(scheme_end).starts_with("://") ? 3 : 2);
    const auto [first, end] = find_password(text.substr(start, kLongestUrl));
    safe += text.substr(0, start + first);
    if (end > first) safe += "***";
    text.remove_prefix(start + end);
  }
  return safe += text;
}

}  // namespace trireme
