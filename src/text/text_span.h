#pragma once

#include <cstddef>
#include <string_view>

namespace trireme {

// The bytes [begin, end) of a text.
struct TextSpan {
  size_t begin;
  size_t end;

  std::string_view of(std::string_view text) const { return {text.data() + begin, end - begin}; }
  bool operator==(const TextSpan&) const = default;
};

}  // namespace trireme
