#include "fuzz/input.h"

#include <algorithm>

namespace trireme::fuzz {
namespace {

constexpr std::string_view kMark = "\n--- ";

}  // namespace

Input Input::parse(std::string_view bytes) {
  const std::string text = "\n" + std::string(bytes);
  Input input;
  for (size_t start = text.find(kMark); start < text.size();) {
    start += kMark.size();
    const size_t end = std::min(text.find(kMark, start), text.size());
    const size_t name_end = std::min(text.find('\n', start), end);
    const size_t contents_start = std::min(name_end + 1, end);
    input.parts.push_back({text.substr(start, name_end - start), text.substr(contents_start, end - contents_start)});
    start = end;
  }
  return input;
}

std::string Input::bytes() const {
  std::string text;
  for (const Part& part : parts) text += std::string(kMark) + part.name + "\n" + part.contents;
  return text.erase(0, 1);
}

std::optional<std::string> Input::find(std::string_view name) const {
  const auto found = std::ranges::find(parts, name, &Part::name);
  return found == parts.end() ? std::nullopt : std::optional(found->contents);
}

}  // namespace trireme::fuzz
