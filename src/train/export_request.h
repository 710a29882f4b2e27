#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "store/progress.h"

namespace trireme {

struct ExportRequest {
  std::string source;                  // a checkpoint, a folder of them or a run's folder; or a model or an adapter
  fs::path destination;                // a folder, or a file that ends in .gguf
  std::vector<std::string> overrides;  // of the job that wrote it
};

struct Exported {
  std::string source;  // the checkpoint or the model that it was
  int64_t update = 0;  // 0 for a model
};

// Writes the model that the run would have written, had it ended at that checkpoint; or converts a model, with any
// adapter merged. It needs no ranks, and its memory does not grow with the model. A destination that has anything in it
// is an InputError.
Exported export_as_asked(ExportRequest request, const OnDownload& on_download);

}  // namespace trireme
