#include <fmt/format.h>

#include <cctype>

#include "base/strings.h"
#include "cli/describe.h"
#include "job/schema.h"
#include "supervise/ranks.h"

namespace trireme {
namespace {

std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  for (const char c : text) escaped += c == '\\' ? "\\e" : (c == '-' ? "\\-" : std::string(1, c));
  return escaped;
}

std::string item(std::string_view term, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(text));
}

std::string manual_entry(const Grammar::Command& command) {
  std::string usage = "trireme " + command.name;
  std::string items;
  for (const Grammar::Operand& operand : command.operands) {
    const std::string name = upper_case(operand.name) + (operand.repeats ? " ..." : "");
    usage += operand.required ? " " + name : " [" + name + "]";
    items += item(upper_case(operand.name), operand.summary);
  }
  for (const Grammar::Option& option : command.options) {
    if (option.name != "--help") items += item(option.name + (option.takes_value ? " VALUE" : ""), option.summary);
  }
  return fmt::format(".SS \"{}\"\n{}.\n{}", roff(usage), roff(command.summary), items);
}

}  // namespace

std::string manual_page(const Grammar& grammar) {
  std::string page = fmt::format(
      ".TH TRIREME 1 \"\" \"trireme {}\"\n.SH NAME\ntrireme \\- train and fine\\-tune language models\n"
      ".SH SYNOPSIS\n\\fBtrireme\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR ...]\n"
      ".SH DESCRIPTION\n{}\nResults go to stdout, and progress and logs to stderr.\n.SH COMMANDS\n",
      version(), roff(grammar.summary));
  for (const Grammar::Command& command : grammar.commands) page += manual_entry(command);
  page += ".SH JOB KEYS\nA job is a YAML or JSON file.\nAny key can be changed on the command line, as key=value.\n";
  for (const Key& key : job_keys()) page += item(key.name, describe(key));
  return page + ".SH EXIT STATUS\n" + item("0", "Done.") + item("2", "The job or one of its files is wrong.") +
         item("3", "It does not fit in memory.") + item("4", "A fault during the run.") +
         item("75", "Stopped by a signal or a time limit, with nothing lost.") +
         ".SH SEE ALSO\nThe pages in share/doc/trireme, which say what each key means.\n";
}

}  // namespace trireme
