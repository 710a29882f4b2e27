#include "data/rows/json_numbers.h"

#include <algorithm>

namespace trireme {
namespace {

constexpr size_t kSafeDigits = 18;

// The end of the string, the bare word or the one other character that starts at `at`.
size_t token_end(std::string_view json, size_t at) {
  if (json[at] != '"') return std::max(at + 1, std::min(json.find_first_of("\"{}[],: \t\n", at), json.size()));
  for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  return std::min(at + 1, json.size());
}

std::string rewritten(std::string_view json, bool all) {
  std::string result;
  result.reserve(json.size());
  for (size_t at = 0, end = 0; at < json.size(); at = end) {
    end = token_end(json, at);
    const std::string_view token = json.substr(at, end - at);
    const auto only = [&](std::string_view characters) {
      return token.find_first_not_of(characters) == std::string_view::npos;
    };
    if (token == "NaN" || token == "Infinity" || token == "-Infinity") {
      result += "null";
    } else if (all ? only("0123456789+-.eE") : token.size() > kSafeDigits && only("0123456789-")) {
      result.append("\"").append(token).append("\"");
    } else {
      result += token;
    }
  }
  return result;
}

}  // namespace

std::string with_standard_numbers(std::string_view json) { return rewritten(json, false); }
std::string with_numbers_as_text(std::string_view json) { return rewritten(json, true); }

}  // namespace trireme
