#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/translation.h"
#include "job/job.h"

namespace trireme::import {

// Another tool's job, as a Trireme job.
struct Imported {
  std::string tool;
  Job job;                              // sizes per rank are multiplied out only if the ranks were given
  std::vector<Assignment> assignments;  // the keys that were set, and why
  std::vector<std::string> idle_keys;   // of the tool's, which have no effect here
  std::vector<std::string> notices;
  std::vector<Problem> obstacles;  // to training, but not to planning
};

// Nothing if the file is no other tool's. Throws one InputError with all problems; with `must_run`, obstacles too.
std::optional<Imported> import_job(const Launch& given, bool must_run);

// A job file with comments, which reads back as the same job.
std::string write_imported(const Imported& imported);

}  // namespace trireme::import
