#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "store/progress.h"

namespace trireme {

struct ExportRequest {
  std::string checkpoint;  // or a folder of them, or a run's folder
  fs::path folder;
  std::vector<std::string> overrides;  // of the job that wrote it
};

struct Exported {
  std::string checkpoint;
  int64_t update = 0;
};

// Writes the model that the run would have written, had it ended at that checkpoint. It needs no ranks, and its
// memory does not grow with the model. A `folder` that has anything in it is an InputError.
Exported export_checkpoint(const ExportRequest& request, const OnDownload& on_download);

}  // namespace trireme
