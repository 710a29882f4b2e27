#pragma once

#include <string>
#include <vector>

namespace trireme {

// As JSON Schemas. The first matches nothing.
inline constexpr const char* kOnlyWords = "false";
inline constexpr const char* kAnyText = R"({"type": ["string", "number", "boolean"]})";

// What a key takes, as far as a shell's completion or an editor can know it.
struct ValueType {
  std::vector<std::string> words;
  std::vector<std::string> forms;  // JSON Schemas of the other values; none if they are not described

  ValueType with(const std::string& word) const {
    ValueType wider = *this;
    wider.words.insert(wider.words.begin(), word);
    return wider;
  }
};

}  // namespace trireme
