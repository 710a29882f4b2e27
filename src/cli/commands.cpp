#include "cli/commands.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "base/threads.h"
#include "base/wording.h"
#include "cli/data_view.h"
#include "cli/plan_command.h"
#include "comm/launcher.h"
#include "job/inputs.h"
#include "train/evaluate.h"
#include "train/generate.h"
#include "train/supervisor.h"
#include "train/train.h"

namespace trireme {
namespace {

using Time = std::chrono::steady_clock::time_point;

// Returns what goes to stdout.
std::string train_or_evaluate(const Arguments& arguments, const Ranks& ranks, const Observer& observer, Time launched) {
  const bool trains = arguments.command == Command::kTrain;
  Job job;
  ranks.together([&] {
    job = read_job(arguments.job, arguments.overrides);
    if (trains) return require_keys(job, {"model.source", "data.train", "output"});
    require_keys(job, {"model.source", "data.eval"});
  });
  if (trains) {
    const RunStatus status = train(job, {arguments.overwrite, launched}, ranks, observer);
    return arguments.json ? status.json() + "\n" : "";
  }
  const Score score = evaluate(job, ranks, observer);
  if (arguments.json) return "{" + score_fields(score) + "}\n";
  return fmt::format("loss {:.4f}  perplexity {:.4g}  accuracy {:.1f}%  ({})\n", score.loss(), score.perplexity(),
                     100 * score.accuracy(), count_of(score.targets, "target"));
}

ExitStatus run_as_rank(const Arguments& arguments, Console& console, Time launched) {
  Ranks ranks(arguments.ranks);
  if (!ranks.leads()) console.silence();
  ExitStatus status = ExitStatus::kDone;
  try {
    const std::string result = train_or_evaluate(arguments, ranks, console.observer(), launched);
    console.clear_progress();
    if (ranks.leads()) print(result);
  } catch (const SharedError& error) {
    if (ranks.leads()) console.show_error(error.what(), error.remedy());
    status = error.status();
  } catch (const std::exception& exception) {
    // The others know nothing of this, and would wait for ever.
    const Error error = as_error(exception);
    console.show_error(
        ranks.size() > 1 ? fmt::format("rank {} on {}: {}", ranks.rank(), host_name(), error.what()) : error.what(),
        error.remedy());
    report_to_supervisor(error.status());
    ranks.abort(error.status());
    return error.status();
  }
  ranks.finish();
  // A supervisor gives the status itself, and a launcher that sees 0 keeps its own complaints to itself.
  return report_to_supervisor(status) ? ExitStatus::kDone : status;
}

ExitStatus run_on_ranks(const Arguments& arguments, Console& console, Time launched) {
  const auto launcher = detect_launcher();
  const bool alone =
      !launcher || (launcher->ranks == 1 && !launcher->name.starts_with("mpi"));  // which cannot be nested
  if (arguments.ranks <= 1 || !alone) return run_as_rank(arguments, console, launched);
  console.share_terminal();
  return supervise(arguments.ranks, arguments.words);
}

void run_data(const Arguments& arguments, Console& console) {
  const Job job = read_job(arguments.job, arguments.overrides);
  require_keys(job, {"model.source", arguments.data.eval ? "data.eval" : "data.train"});
  Inputs inputs(job, console.observer().download);
  const SampleSet samples = arguments.data.eval ? inputs.eval_samples() : inputs.train_samples();
  const int64_t limit = arguments.data.limit > 0 ? arguments.data.limit : (arguments.json ? samples.size() : 3);
  console.clear_progress();
  if (arguments.json) return print_samples_as_json(samples, limit);
  print_samples(samples, limit, inputs.tokenizer_if_used());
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

ExitStatus run_command(const Arguments& arguments, Console& console, Time launched) {
  if (arguments.command == Command::kTrain || arguments.command == Command::kEval)
    return run_on_ranks(arguments, console, launched);
  set_thread_count(default_thread_count());
  if (arguments.command == Command::kPlan) run_plan(arguments, console);
  if (arguments.command == Command::kData) run_data(arguments, console);
  if (arguments.command == Command::kGenerate) run_generate(arguments, console);
  return ExitStatus::kDone;
}

}  // namespace trireme
