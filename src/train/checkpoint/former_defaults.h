#pragma once

#include <array>
#include <string_view>

namespace trireme {

// A default that has changed. A run that began under the former one keeps it when it resumes, unless the job sets the
// key. CHANGELOG.md lists the same changes for users.
struct FormerDefault {
  std::string_view key;
  std::string_view value;  // as a record spells it; for a newer key, the value that selects the former behaviour
  int until;               // the last JobRecord::kFormatVersion under which it held
};

inline constexpr auto kFormerDefaults = std::to_array<FormerDefault>({
    {"model.trainable_tokens", "null", 1},
    {"optimizer.lr", "2.0e-05", 1},
    {"export.weights", "last", 1},
    {"data.version", "1", 1},
    {"data.pair_tokens", "apart", 1},
    // Under data.version 1, these defaults still mean what they did.
    {"data.ignore", "null", 1},
    {"data.long_samples", "detect", 1},
    {"data.pair_format", "detect", 1},
});

}  // namespace trireme
