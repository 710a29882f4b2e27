#include <string>
#include <vector>

#include "base/wording.h"
#include "import/foundry/sections.h"

namespace trireme::import::foundry {

// A callback is on if it is named, even with no value.
void translate_monitors(Translation& job, const Batch& batch) {
  if (const Entry speed = job["callbacks.speed_monitor"]; speed.is_given())
    job.set("metrics.speed_window", speed["window_size"].integer(100, 1), speed);
  const auto turn_on = [&](const char* key, const Entry& callback) {
    if (callback.is_given()) job.set(key, true, callback);
    callback.accept();
  };
  turn_on("metrics.memory", job["callbacks.memory_monitor"]);
  turn_on("metrics.time_left", job["callbacks.runtime_estimator"]);
  job["callbacks.lr_monitor"].accept();

  const Entry interval = job["console_log_interval"];
  const Yaml every = read_interval(interval, {1}, batch);
  if (job["log_to_console"].flag(true)) job.set("metrics.print_every", every, interval);

  std::vector<std::string> loggers;
  for (const Entry& logger : job["loggers"].children()) loggers.push_back(shorten(logger.name()));
  job.asks_for_loggers(loggers);
  for (const Entry& benchmarks : {job["icl_tasks"], job["eval_gauntlet"]}) {
    if (benchmarks && (!benchmarks.node()->children.empty() || !benchmarks.node()->text.empty()))
      job.differs("the benchmarks of icl_tasks and eval_gauntlet are not run; run them on the final model");
  }
}

}  // namespace trireme::import::foundry
