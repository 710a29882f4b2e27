#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/settings.h"
#include "text/steps/rewriter.h"

namespace trireme::tokenization {

// Rewrites text before it is cut into words.
class Normalizer {
 public:
  using Step = std::function<void(Rewriter&)>;

  struct Workspace {
    // Where `span` of the last result came from, if it was tracked.
    TextSpan origin_of(TextSpan span) const;

    bool tracks = false;
    std::vector<Rewriter> steps;
  };

  explicit Normalizer(const Json& json, Library library = Library::kTokenizers);

  // The result views `text` or the workspace.
  std::string_view normalize(std::string_view text, Workspace& workspace) const;

 private:
  std::vector<Step> steps_;
  std::string place_;
};

}  // namespace trireme::tokenization
