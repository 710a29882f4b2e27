#include "cli/rank_commands.h"

#include <unistd.h>

#include "base/json_writer.h"
#include "base/wording.h"
#include "cli/doctor_command.h"
#include "cli/embed_command.h"
#include "cli/generate_command.h"
#include "cli/load_job.h"
#include "cli/milabench.h"
#include "comm/launcher.h"
#include "plan/usable_gpus.h"
#include "supervise/signals.h"
#include "supervise/supervisor.h"
#include "train/evaluate.h"
#include "train/run_folder.h"
#include "train/train.h"

namespace trireme {
namespace {

using Time = std::chrono::steady_clock::time_point;

struct Result {
  Ending ending;
  std::string output;  // for stdout
};

// Only a person at a terminal is known to have given --overwrite for this very start.
Overwrite overwrite_of(const Arguments& arguments) {
  if (arguments.overwrite != "true") return arguments.overwrite == "always" ? Overwrite::kAlways : Overwrite::kNever;
  for (const char* restarts : {"SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT"}) {
    if (environment_variable(restarts).value_or("0") != "0") return Overwrite::kUnlessUnfinished;
  }
  return ::isatty(STDIN_FILENO) == 1 ? Overwrite::kAlways : Overwrite::kUnlessUnfinished;
}

// Supervised ranks have no stdin by which to tell.
std::vector<std::string> words_for_ranks(const Arguments& arguments) {
  std::vector<std::string> words = arguments.words;
  if (overwrite_of(arguments) != Overwrite::kAlways) return words;
  for (std::string& word : words) {
    if (word == "--overwrite" || word == "--overwrite=true") word = "--overwrite=always";
  }
  return words;
}

void show_ending(const Arguments& arguments, Console& console, Ending ending) {
  constexpr std::string_view kAgain = kResumes;
  if (const size_t at = ending.remedy.find(kAgain);
      at != std::string::npos && overwrite_of(arguments) == Overwrite::kAlways)
    ending.remedy.replace(at, kAgain.size(), "the same command without --overwrite resumes");
  console.show_ending(ending);
}

Job read_job_for(const Arguments& arguments) {
  if (arguments.command == Command::kDoctor) return {};
  if (arguments.command == Command::kGenerate) return generation_job(arguments);
  if (arguments.command == Command::kEmbed) return inference_job(arguments);
  const auto launcher = detect_launcher();
  Job job = load_job(arguments, launcher ? launcher->ranks : 1, /*speaks=*/!launcher || launcher->rank == 0);
  if (arguments.command == Command::kTrain) {
    require_keys(job, {"model.source", "data.train", "output"});
  } else {
    require_keys(job, {"model.source", job.data.held_out > 0 ? "data.train" : "data.eval"});
  }
  return job;
}

std::string describe(const Evaluation& evaluation, bool json) {
  const auto line = [](const Evaluated& result) {
    const int64_t terms = result.score.targets;
    return fmt::format("{}  ({})\n", result.text("  "),
                       terms > 0 ? count_of(terms, term_of(result.objective)) : count_of(result.replies, "prompt"));
  };
  if (!json) evaluation.total.log_answers();
  JsonValue fields = evaluation.total.json();
  std::string lines;
  for (const auto& [name, score] : evaluation.named_sets) {
    fields["sets"][name] = score.json();
    lines += printable(name) + ": " + line(score);
  }
  return json ? json_line(fields) : lines + (lines.empty() ? "" : "all: ") + line(evaluation.total);
}

Result perform(const Arguments& arguments, const Job& job, const Ranks& ranks, Console& console, Time launched) {
  if (arguments.command == Command::kDoctor) {
    DoctorResult result = examine_ranks(arguments, ranks);
    return {result.passed ? Ending()
                          : Ending{ExitStatus::kFault, "", "a check failed", "do what the report says beside it"},
            std::move(result.text)};
  }
  if (arguments.command == Command::kGenerate) {
    generate_rows(arguments, job, ranks, console);
    return {};
  }
  if (arguments.command == Command::kEmbed) return {{}, embed_rows(arguments, job, ranks, console)};
  if (arguments.command == Command::kEval)
    return {{}, describe(evaluate(job, ranks, console.observer()), arguments.json)};
  const Observer observer = ranks.leads() ? milabench::reporting(console.observer()) : console.observer();
  // Launchers give their stdin to rank 0 alone.
  const auto overwrite = static_cast<Overwrite>(
      std::stoi(ranks.from_leader([&] { return std::to_string(static_cast<int>(overwrite_of(arguments))); })));
  const TrainResult result = train(job, {overwrite, launched, arguments.profile}, ranks, observer);
  if (!arguments.json || result.status.empty()) return {result.ending, ""};
  JsonValue status = JsonValue::parse(result.status);
  status["output"] = fs::absolute(job.output).lexically_normal().string();
  return {result.ending, json_line(status)};
}

ExitStatus run_as_rank(const Arguments& arguments, Console& console, Time launched) {
  if (arguments.command == Command::kTrain) signals::catch_requests_to_stop();
  signals::hold_requests_to_stop(false);
  // The watchdog needs the job's timeout at once, but a bad job is reported when the ranks can agree to say it once.
  Job job;
  std::optional<Error> bad_job;
  try {
    job = read_job_for(arguments);
  } catch (const std::exception& exception) {
    bad_job = as_error(exception);
  }
  Watchdog watchdog(job.train.stall_timeout, [&](const Ending& ending) { show_ending(arguments, console, ending); });

  std::optional<Ranks> ranks;
  Result result;
  try {
    const fs::path output = arguments.command == Command::kDoctor ? expand_home(arguments.doctor.folder) : job.output;
    ranks.emplace(Ranks::Options{arguments.ranks, is_meant_for_gpus(job), output}, watchdog);
    if (!ranks->leads()) console.silence();
    ranks->together([&] {
      if (bad_job) throw Error(*bad_job);
    });
    result = perform(arguments, job, *ranks, console, launched);
    console.clear_progress();
    ranks->on_leader([&] { print(result.output); });
  } catch (const SharedError& error) {
    if (!ranks) watchdog.fail(error.ending);
    result.ending = error.ending;
  } catch (const std::exception& exception) {
    Ending ending = ending_of(exception, ranks ? ranks->rank() : detect_launcher().value_or(Launcher()).rank);
    // Without its job, a rank may have looked for the others in the wrong way.
    if (bad_job && !ranks) ending = ending_of(*bad_job, *ending.rank);
    if (arguments.command == Command::kDoctor) {
      ending.status = ExitStatus::kFault;
      // Every rank takes the time, or the launcher would end rank 0 before it had printed.
      const std::string report = examine_alone(arguments, as_error(exception)).text;
      if (ending.rank == 0 && !watchdog.is_supervised()) print(report);
    }
    watchdog.fail(ending);
  }
  if (ranks->leads() && result.ending.status != ExitStatus::kDone) show_ending(arguments, console, result.ending);
  watchdog.conclude(result.ending);
  ranks->finish();
  // A supervisor gives the status itself, and a launcher that sees 0 keeps its own complaints to itself.
  return watchdog.is_supervised() ? ExitStatus::kDone : result.ending.status;
}

// Whatever keeps the ranks from reporting, the doctor still reports on this host.
ExitStatus supervise_doctor(const Arguments& arguments, Console& console) {
  const auto report = [&](Ending ending) {
    if (!ending.rank) ending.remedy = "read its message above";
    print(examine_alone(arguments, RunError("", ending.cause, ending.remedy)).text);
    show_ending(arguments, console, ending);
  };
  try {
    return supervise({.ranks = arguments.ranks, .arguments = arguments.words}, report);
  } catch (const InputError& error) {
    report(ending_of(error, 0));
    return ExitStatus::kFault;
  }
}

}  // namespace

ExitStatus run_on_ranks(const Arguments& arguments, Console& console, Time launched) {
  if (arguments.command == Command::kTrain) milabench::claim_descriptor();
  const auto launcher = detect_launcher();
  const bool can_supervise =
      !launcher ||
      (launcher->ranks == 1 && (arguments.ranks <= 1 || !launcher->name.starts_with("mpi")));  // which cannot be nested
  const bool needs_supervisor =
      (arguments.ranks > 1 || arguments.restarts > 0) && !environment_variable(kSupervisorVariable);
  if (needs_supervisor && can_supervise) {
    console.share_terminal();
    if (arguments.command == Command::kDoctor) return supervise_doctor(arguments, console);
    return supervise({.ranks = std::max(arguments.ranks, 1),
                      .restarts = arguments.restarts,
                      .stops_in_order = arguments.command == Command::kTrain,
                      .arguments = words_for_ranks(arguments)},
                     [&](const Ending& ending) { show_ending(arguments, console, ending); });
  }
  if (needs_supervisor && arguments.restarts > 0) {
    throw InputError("--restarts",
                     fmt::format("{} started these ranks, and only it can start them again", launcher->name),
                     "use --ranks on one host; on several, repeat the launch while status.json has \"may_pass\":true, "
                     "as docs/failures.md shows");
  }
  return run_as_rank(arguments, console, launched);
}

}  // namespace trireme
