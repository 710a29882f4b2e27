#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/read_options.h"

namespace trireme {

// What a reader found in one row, whatever the file's format.
struct Row {
  enum class Kind { kPromptAndResponse, kText, kIds };

  Kind kind = Kind::kText;
  std::string prompt;
  std::string text;  // or the response
  std::vector<int64_t> ids;
  std::optional<std::vector<int64_t>> labels;
};

// What is wrong with a row. Whoever catches it knows the file and line, and makes it an InputError.
struct BadRow {
  std::string problem;
  std::string remedy;
};

}  // namespace trireme
