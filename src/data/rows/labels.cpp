#include "data/rows/labels.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "data/rows/column_names.h"
#include "data/rows/row.h"

namespace trireme {
namespace {

bool is_left_unread(const Cells& cells, std::string_view column, std::string_view row_jinja) {
  const auto is_it = [&](const std::string& name) { return column_key(name) == column; };
  return cells.filled(column) && !spells_out(row_jinja, column) && std::ranges::any_of(cells.unread(), is_it);
}

}  // namespace

bool is_labelled_false(Cells& cells, std::string_view row_jinja) {
  for (const std::string_view column : {"label", "kto_tag"}) {
    if (!is_left_unread(cells, column, row_jinja)) continue;
    // A table spells a boolean as text, in any case.
    const std::string value = column_key(cells.peek(column));
    if (value == "true" || value == "false") return column_key(cells.text(column)) == "false";
    const bool may_be_false = value == "0" || value == "0.0" || value == "no";
    if (may_be_false && (column == "kto_tag" || cells.has("completion") || cells.has("messages"))) {
      throw BadRow{fmt::format("'{}' is {}, which may mark the answer as one not to learn", column, value),
                   fmt::format("write false to leave such rows out, or set data.ignore=[{}] to learn them", column)};
    }
  }
  return false;
}

void refuse_class_labels(const Cells& cells, std::string_view row_jinja) {
  for (const std::string_view column : {"label", "labels", "class"}) {
    if (!is_left_unread(cells, column, row_jinja)) continue;
    throw BadRow{
        fmt::format("'{}' is {}, but a masked model learns to fill in text unless the job says otherwise", column,
                    shorten(cells.peek(column))),
        fmt::format("set objective.name to classification, or data.ignore=[{}] to train on the text alone", column)};
  }
}

void refuse_media(const Cells& cells) {
  for (const std::string_view column : {"image", "images", "video", "videos", "audio", "audios", "pixel_values"}) {
    if (!is_left_unread(cells, column, "") || cells.peek(column) == "[]") continue;
    throw BadRow{fmt::format("the row has '{}', and only the text model of a multimodal one can be trained", column),
                 fmt::format("remove such rows, or set data.ignore=[{}] to train on their text alone", column)};
  }
}

}  // namespace trireme
