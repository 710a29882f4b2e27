#include "data/rows/row_template.h"

#include <fmt/format.h>

#include "base/wording.h"
#include "data/rows/row.h"

namespace trireme {

RowTemplate::RowTemplate(std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (parts.empty() || !parts.back().column.empty()) parts.emplace_back();
    const char c = text[at];
    const bool brace = c == '{' || c == '}';
    if (!brace || (at + 1 < text.size() && text[at + 1] == c)) {
      parts.back().text += c;
      at += brace ? 1 : 0;
      continue;
    }
    const size_t end = text.find_first_of("{}\n\"", at + 1);
    if (c == '}' || end == std::string_view::npos || text[end] != '}' || end == at + 1) {
      throw BadRow{fmt::format("the brace at '{}' does not enclose a column's name", shorten(text.substr(at), 20)),
                   "write a column as {NAME}, and a brace itself as {{ or }}"};
    }
    parts.back().column = text.substr(at + 1, end - at - 1);
    at = end;
  }
}

}  // namespace trireme
