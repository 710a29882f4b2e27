#pragma once

#include <memory>
#include <string_view>

#include "data/row.h"

namespace trireme {

// Parses the lines of a JSON Lines file. One per thread.
class JsonRowParser {
 public:
  explicit JsonRowParser(Columns columns);
  ~JsonRowParser();

  // Throws BadRow.
  Row parse(std::string_view line);

 private:
  struct Parser;

  Columns columns_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace trireme
