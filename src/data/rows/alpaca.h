#pragma once

#include <string_view>

#include "data/read_options.h"
#include "data/rows/cells.h"
#include "data/rows/row.h"

namespace trireme {

// Thrown under AlpacaStyle::kAuto by the first row that has more than an instruction and its response. The whole set
// is then read again in one style, so that rows with and without an input are prompted alike.
struct AlpacaFound {};

// A row with an instruction, perhaps an input, a system text and a history, which `answer` answers. Throws BadRow.
Row read_alpaca(Cells& cells, const std::string& answer, AlpacaStyle style);

}  // namespace trireme
