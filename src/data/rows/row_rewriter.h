#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/template.h"

namespace trireme {

// A Jinja template that makes one row of another: the job's data.template.row.
class RowRewriter {
 public:
  explicit RowRewriter(std::string_view source) : template_(source, "data.template.row") {}

  // Takes valid JSON, and gives what should be. Nothing if the template leaves the row out. Throws BadRow.
  std::optional<std::string> rewrite(std::string_view json) const;

 private:
  jinja::Template template_;
};

}  // namespace trireme
