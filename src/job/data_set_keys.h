#pragma once

#include "job/codecs.h"
#include "job/schema.h"

namespace trireme {

// data.train and data.eval: sources, or several sets with names, weights and columns of their own.
Key train_sets_key();
Key eval_sets_key();

// A text in which {NAME} stands for a column.
codec::Codec<std::string> row_template();

// A Jinja template, which must parse.
codec::Codec<std::string> jinja_text();
// Such as ":95%".
codec::Codec<std::string> row_slice();

// Refuses columns and templates that do not make a sample. `place` is for the message.
void check_columns(const Columns& columns, const Templates& templates, std::string_view place);

}  // namespace trireme
