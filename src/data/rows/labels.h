#pragma once

// The columns for which a sample has no place, though they change what is to be learnt.

#include <string_view>

#include "data/rows/cells.h"

namespace trireme {

// Whether the row is an answer that is labelled as bad, as in unpaired preferences (KTO). A column that `row_jinja`,
// the job's data.template.row, reads is that template's matter. Throws BadRow for a label that could be a class as
// well.
bool is_labelled_false(Cells& cells, std::string_view row_jinja = "");

// For a masked model, which cannot learn them. Throws BadRow.
void refuse_class_labels(const Cells& cells, std::string_view row_jinja = "");

// Throws BadRow if the row has an image, a video or a sound in a column of its own.
void refuse_media(const Cells& cells);

}  // namespace trireme
