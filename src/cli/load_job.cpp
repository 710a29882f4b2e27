#include "cli/load_job.h"

#include "base/log.h"
#include "base/wording.h"
#include "import/import.h"
#include "job/job_file.h"

namespace trireme {

void announce(const import::Imported& imported) {
  log::info("{} is a job of {}; `trireme import` shows it translated", imported.job.file, imported.tool);
  for (const std::string& notice : imported.notices) log::info("  {}", notice);
  if (!imported.idle_keys.empty())
    log::info("  these have no effect here: {}", list_of(imported.idle_keys, "and", imported.idle_keys.size()));
  for (const import::Problem& obstacle : imported.obstacles)
    log::warning("before it can train: {}; {}", obstacle.sentence(), obstacle.remedy);
}

Launch launch_of(const Arguments& arguments, int ranks) {
  return {arguments.job, arguments.overrides, arguments.flags, ranks};
}

Job load_job(const Arguments& arguments, int ranks, bool speaks) {
  Launch launch = launch_of(arguments, ranks);
  launch.may_ask_s3 = speaks && arguments.command == Command::kTrain;
  const auto imported = import::import_job(launch, arguments.command != Command::kPlan);
  if (!imported && !arguments.flags.empty()) {
    throw InputError(arguments.job, "flags after -- go only with a DeepSpeed JSON, or with no file",
                     "change this job with key=value");
  }
  if (imported && speaks) announce(*imported);
  Job job = imported ? imported->job : read_job(arguments.job, arguments.overrides);
  // Other tools' files name a device as a matter of course.
  if (imported && !arguments.plan.device.empty() && !job.place_of("train.device").starts_with("command line"))
    job.train.device.reset();
  set_ranks(job, ranks);
  return job;
}

}  // namespace trireme
