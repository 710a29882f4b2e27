#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/files/data_file.h"
#include "job/job.h"
#include "store/progress.h"

namespace trireme {

// The files of one set's sources, downloaded if they are remote. For a training set, a folder or a glob leaves out the
// files of data.eval, unless that has the very same source. `place` is for errors.
std::vector<DataFile> files_of_set(const Job& job, std::span<const fs::path> sources, bool evaluates,
                                   const std::string& place, const OnDownload& on_download);

// Whether the job has training files that are remote, or on this machine. A job that only evaluates needs none.
bool has_training_files(const Job& job);

}  // namespace trireme
