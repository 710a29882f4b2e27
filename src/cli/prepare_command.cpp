#include "cli/prepare_command.h"

#include "base/json_writer.h"
#include "base/wording.h"
#include "cli/load_job.h"
#include "job/inputs.h"
#include "job/job_file.h"

namespace trireme {
namespace {

JsonValue as_json(const SetSummary& set) {
  return {{"key", set.key},
          {"samples", set.samples},
          {"tokens", set.tokens},
          {"skipped_rows", set.report.skipped},
          {"file", set.cache_file.string()},
          {"reused", set.reused}};
}

std::string as_text(const SetSummary& set) {
  return printable(fmt::format("{}: {}, {}, {} {}\n", set.key, count_of(set.samples, "sample"),
                               count_of(set.tokens, "token"), set.reused ? "already in" : "written to",
                               set.cache_file.string()));
}

}  // namespace

void run_prepare(const Arguments& arguments, Console& console) {
  const Job job = load_job(arguments, arguments.ranks);
  require_keys(job, {"model.source", job.data.eval.empty() ? "data.train" : "data.eval"});
  Inputs inputs(job, console.observer().download);
  inputs.require_cache();
  // The data comes first, since a bad row should not have to wait for the weights.
  if (!job.data.train.empty()) inputs.train_samples();
  inputs.eval_sets();
  inputs.generation_config_file();
  inputs.weights();

  JsonValue sets = JsonValue::array();
  std::string lines;
  for (const SetSummary& set : inputs.summaries()) {
    sets.push_back(as_json(set));
    lines += as_text(set);
  }
  console.clear_progress();
  print(arguments.json ? json_line({{"sets", sets}}) : lines);
}

}  // namespace trireme
