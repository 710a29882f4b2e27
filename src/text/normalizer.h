#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trireme {

// Rewrites text before it is cut into words.
class Normalizer {
 public:
  // Appends the rewritten `text` to `normalized`.
  using Step = std::function<void(std::string_view text, std::string& normalized)>;

  struct Workspace {
    std::string input;
    std::string output;
  };

  explicit Normalizer(const Json& json);

  // The result views `text` or the workspace.
  std::string_view normalize(std::string_view text, Workspace& workspace) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace trireme
