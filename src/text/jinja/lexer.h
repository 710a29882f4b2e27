#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trireme::jinja {

struct Token {
  enum class Type : uint8_t {
    kData,  // the text between tags
    kOpenOutput,
    kCloseOutput,
    kOpenBlock,
    kCloseBlock,
    kName,
    kString,  // with its escapes resolved
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Type type;
  int line;
  std::string text;
};

// Splits valid UTF-8 as Jinja does with trim_blocks and lstrip_blocks on. The last token is kEnd. It keeps `line` up
// to date, for when it throws Fault.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace trireme::jinja
