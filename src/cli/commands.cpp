#include "cli/commands.h"

#include "base/machine.h"
#include "base/threads.h"
#include "cli/data_command.h"
#include "cli/explain_command.h"
#include "cli/export_command.h"
#include "cli/generate_command.h"
#include "cli/import_command.h"
#include "cli/plan_command.h"
#include "cli/prepare_command.h"
#include "cli/rank_commands.h"
#include "cli/report_command.h"

namespace trireme {

ExitStatus run_command(const Arguments& arguments, Console& console, std::chrono::steady_clock::time_point launched) {
  using enum Command;
  const Command command = arguments.command;
  const bool answers_rows = command == kGenerate && !arguments.generate.input.empty();
  if (command == kTrain || command == kEval || command == kDoctor || command == kEmbed || answers_rows)
    return run_on_ranks(arguments, console, launched);
  set_thread_count(default_thread_count());
  switch (command) {
    case kPlan: run_plan(arguments, console); break;
    case kData: run_data(arguments, console); break;
    case kPrepare: run_prepare(arguments, console); break;
    case kGenerate: run_generate(arguments, console); break;
    case kExport: run_export(arguments, console); break;
    case kImport: run_import(arguments); break;
    case kReport: run_report(arguments); break;
    case kExplain: run_explain(arguments, console); break;
    case kNone:
    case kTrain:
    case kEval:
    case kEmbed:
    case kDoctor: break;
  }
  return ExitStatus::kDone;
}

}  // namespace trireme
