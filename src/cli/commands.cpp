#include "cli/commands.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/threads.h"
#include "base/wording.h"
#include "cli/data_view.h"
#include "cli/plan_command.h"
#include "cli/prepare_command.h"
#include "cli/rank_commands.h"
#include "job/job_file.h"
#include "train/checkpoint/export_checkpoint.h"
#include "train/generate.h"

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

void run_generate(const Arguments& arguments, Console& console) {
  const auto& options = arguments.generate;
  GenerationRequest request{.prompt = options.prompt, .max_tokens = options.max_tokens, .sampling = options.sampling};
  apply_override(request.job, "model.source=" + json_string(options.model));
  if (!options.tokenizer.empty()) apply_override(request.job, "model.tokenizer=" + json_string(options.tokenizer));
  if (!options.precision.empty()) apply_override(request.job, "train.precision=" + json_string(options.precision));

  const bool to_terminal = ::isatty(STDOUT_FILENO) == 1;
  const Generation generation = generate(request, console.observer().download, [&](std::string_view piece) {
    console.clear_progress();
    if (!arguments.json) print(to_terminal ? printable(piece) : piece);
  });
  if (!arguments.json) return print("\n");
  print(fmt::format("{{\"text\":{},\"ids\":[{}],\"finish\":\"{}\"}}\n", json_string(generation.text),
                    fmt::join(generation.ids, ","), generation.ended_by_eos ? "eos" : "length"));
}

}  // namespace

ExitStatus run_command(const Arguments& arguments, Console& console, std::chrono::steady_clock::time_point launched) {
  if (arguments.command == Command::kTrain || arguments.command == Command::kEval)
    return run_on_ranks(arguments, console, launched);
  set_thread_count(default_thread_count());
  if (arguments.command == Command::kPlan) run_plan(arguments, console);
  if (arguments.command == Command::kData) show_data(arguments, console);
  if (arguments.command == Command::kPrepare) run_prepare(arguments, console);
  if (arguments.command == Command::kGenerate) run_generate(arguments, console);
  if (arguments.command == Command::kExport) run_export(arguments, console);
  return ExitStatus::kDone;
}

}  // namespace trireme
