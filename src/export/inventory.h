#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"

namespace trireme {

// Which files of an output folder are the run's own, and so may be removed or replaced. They are those whose names the
// folder's format fixes, such as metrics.jsonl, and those that an export has recorded. The checkpoints are the
// CheckpointStore's. Names are relative to the folder. A subfolder's ends in "/".
class Inventory {
 public:
  static constexpr const char* kName = ".trireme-files";
  static constexpr int kFormatVersion = 1;

  // Reads it, and changes nothing. `is_run_folder` says that a run has been here, which may have kept no inventory.
  Inventory(fs::path folder, bool is_run_folder);

  // The files in `folder` that have one of the format's fixed names.
  static std::vector<std::string> fixed_names_in(const fs::path& folder);

  bool has(const std::string& name) const { return recorded_.contains(name); }
  std::vector<std::string> files_under(const std::string& subfolder) const;

  // Durably. A file is recorded before it appears, so a kill leaves none that is unaccounted for.
  void record(std::span<const std::string> names);
  // Removes these files, and the folders inside an export that this leaves empty.
  void remove(std::span<const std::string> names);
  // All that is the run's own, but status.json, by which a launcher follows the run, and job.yaml, which may be
  // the only copy of the job that is being run.
  void remove_all();

 private:
  void forget_what_is_gone();

  fs::path folder_;
  std::set<std::string> recorded_;
};

// Also for a link that leads nowhere.
bool is_present(const fs::path& path);

}  // namespace trireme
