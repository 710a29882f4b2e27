#pragma once

#include <span>
#include <string_view>

#include "data/rows/cells.h"
#include "data/rows/row.h"

namespace trireme {

// The ids in `column`, with the labels, masks and channels beside them, and without padding. `with_borders`, also
// the borders of the samples that were packed into the row. Throws BadRow.
Row read_ids(const Cells& cells, std::string_view column, std::span<const ChannelSpec> channels, bool with_borders);

// For each channel, an id for each token or one for all. Throws BadRow.
std::vector<std::vector<int64_t>> read_channels(const Cells& cells, std::span<const ChannelSpec> channels);

// The column `turns`: prompts and responses that are tokenised already.
Row read_turns(Cells& cells);

}  // namespace trireme
