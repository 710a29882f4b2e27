#include "model/selection.h"

#include <fnmatch.h>

namespace trireme {

bool is_target(std::string_view module, std::string_view target) {
  return module == target || (module.ends_with(target) && module[module.size() - target.size() - 1] == '.');
}

bool matches_pattern(const std::string& name, std::string_view pattern) {
  if (pattern.starts_with('!')) pattern.remove_prefix(1);
  return fnmatch(("*." + std::string(pattern) + ".*").c_str(), ("." + name + ".").c_str(), 0) == 0;
}

std::optional<bool> is_frozen_by(const std::string& name, std::span<const std::string> patterns) {
  std::optional<bool> frozen;
  for (const std::string& pattern : patterns) {
    if (matches_pattern(name, pattern)) frozen = !pattern.starts_with('!');
  }
  return frozen;
}

}  // namespace trireme
