#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "store/listing.h"

namespace trireme {

// A pattern over names with "/" between their parts. `*`, `?` and `[...]` match inside one part, as in a shell, and
// `**` at the start of a part also matches any number of folders. No wildcard matches a part's leading dot.
class Glob {
 public:
  explicit Glob(std::string pattern) : pattern_(std::move(pattern)) {}

  bool has_wildcards() const { return prefix().size() < pattern_.size(); }
  // What every match starts with, and how far below that one may lie.
  std::string prefix() const { return pattern_.substr(0, pattern_.find_first_of("*?[")); }
  Depth depth() const;

  bool matches(std::string_view name) const;

 private:
  std::string pattern_;
};

}  // namespace trireme
