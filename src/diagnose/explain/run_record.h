#pragma once

#include <optional>

#include "base/files.h"
#include "diagnose/explain.h"

namespace trireme::diagnose {

// What a Trireme run wrote about itself in status.json.
struct RunRecord {
  fs::path folder;
  bool has_ended = false;   // false while it runs, and if all its processes died at once
  Explanation explanation;  // its cause is empty unless the run gave an id of causes.h
};

// Nothing unless `path` is a run's folder or its status.json.
std::optional<RunRecord> read_run_record(const fs::path& path);

}  // namespace trireme::diagnose
