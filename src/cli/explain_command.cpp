#include "cli/explain_command.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/passwords.h"
#include "base/wording.h"
#include "diagnose/explain.h"
#include "text/utf8.h"

namespace trireme {
namespace {

constexpr size_t kLongestShown = 600;

std::string as_json(const Explanation& explanation) {
  std::vector<std::string> texts;
  std::vector<JsonValue> places;
  std::vector<std::string> survived;
  for (const LogLine& line : explanation.evidence) {
    texts.push_back(line.text);
    places.push_back({{"file", line.file}, {"line", line.number}});
  }
  for (const LogLine& line : explanation.survived) survived.push_back(line.text);
  return json_line({{"cause", explanation.cause},
                    {"probable", explanation.is_probable},
                    {"summary", explanation.summary},
                    {"rank", or_null(explanation.rank())},
                    {"ranks", explanation.ranks},
                    {"evidence", texts},
                    {"places", places},
                    {"fix", explanation.fix},
                    {"survived", survived}});
}

std::string row(std::string_view label, std::string_view text) { return fmt::format("{:<10}{}\n", label, text); }

std::string rows(std::string_view label, const std::vector<LogLine>& lines) {
  std::string text;
  for (const LogLine& line : lines)
    text += row(text.empty() ? label : "",
                fmt::format("{}:{}: {}", line.file, line.number, shorten(line.text, kLongestShown)));
  return text;
}

std::string list_ranks(const Explanation& explanation) {
  if (explanation.ranks.empty()) return "none is to blame, or the logs do not say which";
  std::vector<std::string> names;
  for (const int rank : explanation.ranks) names.push_back(std::to_string(rank));
  return names.size() == 1 ? names.front() : list_of(names) + " alike";
}

std::string as_text(const Explanation& explanation) {
  std::string text = row("cause", explanation.cause) + row("", explanation.summary);
  if (explanation.cause != "none") text += row("rank", list_ranks(explanation));
  text += rows("evidence", explanation.evidence) + rows("survived", explanation.survived);
  return explanation.fix.empty() ? text : text + row("fix", explanation.fix);
}

}  // namespace

void run_explain(const Arguments& arguments, Console& console) {
  const Explanation explanation = explain(arguments.explain.paths);
  console.clear_progress();
  if (arguments.json) return print(without_passwords(as_json(explanation)));
  // A log holds any bytes, and must not steer the terminal of whoever reads it.
  std::string text;
  utf8::append_repaired(as_text(explanation), text);
  print(printable(text));
}

}  // namespace trireme
