#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/template.h"

namespace trireme {

// A Jinja template that makes one row of another: the job's data.template.row.
class RowRewriter {
 public:
  RowRewriter(std::string_view source, bool keeps_digits)
      : template_(source, "data.template.row"), keeps_digits_(keeps_digits) {}

  // Takes valid JSON, and gives what should be. Nothing if the template leaves the row out. Throws BadRow.
  std::optional<std::string> rewrite(std::string_view json) const;

 private:
  jinja::Template template_;
  bool keeps_digits_;
};

}  // namespace trireme
