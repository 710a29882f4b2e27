#include "cli/report_command.h"

#include "base/json_writer.h"
#include "cli/console.h"
#include "report/comparison.h"
#include "report/report.h"

namespace trireme {

void run_report(const Arguments& arguments) {
  const std::vector<fs::path> folders(arguments.report.runs.begin(), arguments.report.runs.end());
  fs::path page = arguments.report.output;
  if (page.empty()) page = (folders.size() == 1 ? folders[0] : "") / "report.html";
  std::error_code ignored;
  if (fs::is_directory(page, ignored)) page /= "report.html";
  if (page != arguments.report.output && fs::exists(page, ignored) && !report::is_report(page))
    throw InputError(page.string(), "it exists, and is no report of Trireme's", "name the file to write, with -o");
  if (!arguments.report.output.empty() && page.has_parent_path()) make_folder(page.parent_path());
  const std::vector<report::RunHistory> runs = report::read_runs(folders);
  report::write_report(runs, page);
  log::info("wrote {}", page.string());
  JsonValue result = {{"report", page.string()}};
  result.update(report::comparison_json(runs));
  print(arguments.json ? json_line(result) : report::comparison_table(runs));
}

}  // namespace trireme
