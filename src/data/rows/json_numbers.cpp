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

enum class Quoted { kNone, kLongIntegers, kAll };

std::string rewritten(std::string_view json, Quoted quoted) {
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
    } else if (quoted == Quoted::kAll
                   ? only("0123456789+-.eE")
                   : quoted == Quoted::kLongIntegers && token.size() > kSafeDigits && only("0123456789-")) {
      result.append("\"").append(token).append("\"");
    } else {
      result += token;
    }
  }
  return result;
}

}  // namespace

std::string with_standard_numbers(std::string_view json) { return rewritten(json, Quoted::kLongIntegers); }
std::string with_finite_numbers(std::string_view json) { return rewritten(json, Quoted::kNone); }
std::string with_numbers_as_text(std::string_view json) { return rewritten(json, Quoted::kAll); }

std::vector<JsonMember> members_of(std::string_view json) {
  std::vector<JsonMember> members;
  std::string_view key;
  size_t value = 0;  // where the present member's starts; 0 before its colon
  int depth = 0;
  for (size_t at = json.find('{'), end = 0; at < json.size(); at = end) {
    end = token_end(json, at);
    const char c = json[at];
    if (depth == 1 && value == 0 && c == '"') key = json.substr(at + 1, std::max<size_t>(end - at, 2) - 2);
    if (depth == 1 && c == ':') value = end;
    if (depth == 1 && value > 0 && (c == ',' || c == '}')) {
      members.push_back({key, json.substr(value, at - value)});
      value = 0;
    }
    if (c == '{' || c == '[') ++depth;
    if ((c == '}' || c == ']') && --depth == 0) break;
  }
  return members;
}

}  // namespace trireme
