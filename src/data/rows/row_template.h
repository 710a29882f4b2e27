#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// A text in which {NAME} stands for a row's column, and {{ and }} for braces, as in Python.
struct RowTemplate {
  struct Part {
    std::string text;
    std::string column;  // follows the text; empty at the end
  };

  // Throws BadRow for a brace that has no partner.
  explicit RowTemplate(std::string_view text);

  std::vector<Part> parts;  // none for an empty text
};

}  // namespace trireme
