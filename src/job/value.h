#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trireme {

// What a job file or an override gives for one key.
struct Value {
  enum class Shape { kNull, kScalar, kList, kNestedList, kMap };

  Shape shape = Shape::kNull;
  std::string text;
  std::vector<std::string> items;  // of a list of scalars
  std::vector<Value> children;     // of any list, or of a map in its order
  std::string name;                // within a map
  std::string place;               // "job.yaml:12: train.batch"
  fs::path folder;                 // that its paths are relative to

  // A map's entry, if it has one.
  const Value* find(std::string_view entry) const;
  // Refuses an entry of a map that is not among `known`, and names the nearest.
  void allow_only(const std::vector<std::string>& known) const;

  // Throws an InputError that says that the value is not `expected`.
  [[noreturn]] void refuse(std::string_view expected) const;
  [[noreturn]] void refuse(std::string_view problem, std::string_view remedy) const;
  std::string shown() const;
};

// A finite number as YAML writes one, such as 2e-5, .5 or 524_288.
std::optional<double> parse_number(std::string_view text);

// "80GiB", "1.1TB" or a number of bytes.
std::optional<int64_t> parse_bytes(std::string_view text);

}  // namespace trireme
