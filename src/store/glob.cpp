#include "store/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <vector>

namespace trireme {
namespace {

std::vector<std::string> parts_of(std::string_view path) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    parts.emplace_back(path.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

}  // namespace

Depth Glob::depth() const {
  const bool deep =
      pattern_.find('/', prefix().size()) != std::string::npos || pattern_.find("**") != std::string::npos;
  return deep ? Depth::kAnyDepth : Depth::kOneLevel;
}

bool Glob::matches(std::string_view name) const {
  const std::vector<std::string> parts = parts_of(name);
  const std::vector<std::string> patterns = parts_of(pattern_);
  // reached[i]: the patterns so far can match the first i parts.
  std::vector<char> reached(parts.size() + 1);
  reached[0] = 1;
  for (const std::string& pattern : patterns) {
    if (pattern.starts_with("**")) {
      for (size_t i = 0; i + 1 < parts.size(); ++i) {
        if (reached[i] != 0 && !parts[i].starts_with('.')) reached[i + 1] = 1;
      }
      if (pattern == "**" && &pattern != &patterns.back()) continue;
    }
    for (size_t i = parts.size(); i > 0; --i) {
      const bool fits =
          reached[i - 1] != 0 && ::fnmatch(pattern.c_str(), parts[i - 1].c_str(), FNM_PERIOD | FNM_NOESCAPE) == 0;
      reached[i] = fits ? 1 : 0;
    }
    reached[0] = 0;
  }
  return reached.back() != 0;
}

}  // namespace trireme
