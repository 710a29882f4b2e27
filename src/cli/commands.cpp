#include "cli/commands.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/machine.h"
#include "base/threads.h"
#include "cli/data_view.h"
#include "cli/explain_command.h"
#include "cli/generate_command.h"
#include "cli/import_command.h"
#include "cli/plan_command.h"
#include "cli/prepare_command.h"
#include "cli/rank_commands.h"
#include "cli/report_command.h"
#include "train/checkpoint/export_checkpoint.h"

namespace trireme {
namespace {

void run_export(const Arguments& arguments, Console& console) {
  const auto& options = arguments.exporting;
  const Exported exported =
      export_checkpoint({options.checkpoint, options.folder, arguments.overrides}, console.observer().download);
  log::info("wrote {} from {}", options.folder, exported.checkpoint);
  if (!arguments.json) return;
  print(fmt::format("{{\"checkpoint\":{},\"update\":{},\"model\":{}}}\n", json_string(exported.checkpoint),
                    exported.update, json_string(options.folder)));
}

}  // namespace

ExitStatus run_command(const Arguments& arguments, Console& console, std::chrono::steady_clock::time_point launched) {
  if (arguments.command == Command::kTrain || arguments.command == Command::kEval ||
      arguments.command == Command::kDoctor)
    return run_on_ranks(arguments, console, launched);
  set_thread_count(default_thread_count());
  if (arguments.command == Command::kPlan) run_plan(arguments, console);
  if (arguments.command == Command::kData) show_data(arguments, console);
  if (arguments.command == Command::kPrepare) run_prepare(arguments, console);
  if (arguments.command == Command::kGenerate) run_generate(arguments, console);
  if (arguments.command == Command::kExport) run_export(arguments, console);
  if (arguments.command == Command::kImport) run_import(arguments);
  if (arguments.command == Command::kReport) run_report(arguments);
  if (arguments.command == Command::kExplain) run_explain(arguments, console);
  return ExitStatus::kDone;
}

}  // namespace trireme
