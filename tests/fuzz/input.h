#pragma once

// A fuzzer's input is a few files in one, each after a line "--- NAME", so that a case can be read and edited.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme::fuzz {

struct Input {
  struct Part {
    std::string name;
    std::string contents;
  };

  // Any bytes will do. Those before the first part are ignored.
  static Input parse(std::string_view bytes);
  std::string bytes() const;

  std::optional<std::string> find(std::string_view name) const;
  std::string operator[](std::string_view name) const { return find(name).value_or(""); }

  std::vector<Part> parts;
};

}  // namespace trireme::fuzz
