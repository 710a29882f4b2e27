#include "data/rows/row_rewriter.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/wording.h"
#include "data/rows/column_names.h"
#include "data/rows/json_numbers.h"
#include "data/rows/row.h"
#include "text/jinja/json.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

constexpr const char* kCorrectEither = "correct the row, or the template";

// A bare string is a row with the one column "text", and a bare list one with "messages".
jinja::Value row_from(jinja::Sandbox& box, std::string_view json, bool keeps_digits) {
  const jinja::Value row = keeps_digits ? from_json_keeping_digits(box, with_finite_numbers(json))
                                        : from_json(box, with_standard_numbers(json));
  if (row.is_dict()) return row;
  jinja::Entries columns;
  box.push(columns, {make_text(box, row.is_list() ? "messages" : "text"), row});
  return make_dict(box, columns);
}

}  // namespace

std::optional<std::string> RowRewriter::rewrite(std::string_view json) const {
  jinja::Sandbox box;
  std::string_view written;
  try {
    const jinja::Value row = row_from(box, json, keeps_digits_);
    jinja::Entries variables;
    box.push(variables, {make_text(box, "row"), row});
    box.append(variables, row.entries());
    for (const jinja::Entry& column : row.entries()) {
      if (const std::string key = column_key(column.key.text()); key != column.key.text())
        box.push(variables, {make_text(box, key), column.value});
    }
    written = jinja::without_spaces(template_.render(box, {.variables = variables.span()}).text());
  } catch (const InputError& error) {
    throw BadRow{error.what(), kCorrectEither};
  } catch (const jinja::Fault& fault) {
    throw BadRow{"data.template.row cannot be given the row: " + fault.problem, kCorrectEither};
  }
  if (written.empty()) return std::nullopt;
  if (written.starts_with('{') && !written.starts_with("{'")) return std::string(written);
  throw BadRow{fmt::format("data.template.row writes {}, which is not a JSON object", printable(shorten(written))),
               "end it with an expression such as {{ {'text': title + body} | tojson }}"};
}

}  // namespace trireme
